"""Imported first by a test's subprocess, which then ends at its first try at the network."""

import os
import sys
import traceback

from etils.epath import gpath

BLOCKED = 97


def _stop():
    traceback.print_stack()
    os._exit(BLOCKED)  # Not an exception, which TFDS would catch.


def _audit(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        _stop()


sys.addaudithook(_audit)

# TFDS reaches gs:// through TensorFlow's C++, which no audit hook sees, so stop it at its paths.
_backend = gpath._GPath._backend.fget
gpath._GPath._backend = property(lambda path: _stop() if path._uri_scheme else _backend(path))
