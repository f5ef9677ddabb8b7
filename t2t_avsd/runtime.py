"""Process-wide settings for TensorFlow. Importing this module does not import it."""

import contextlib
import os
import sys
from collections.abc import Iterator


def configure() -> None:
    """Sets what TensorFlow reads as it is imported. A variable that the user has set wins."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def start_tensorflow() -> None:
    """Imports TensorFlow without its log noise. A program that imported it keeps its own way."""
    if "tensorflow" in sys.modules:
        return
    configure()
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3":
        return
    with _stderr_closed():  # Its first lines come before it reads its log level.
        import tensorflow as tf
    tf.get_logger().setLevel("ERROR")


@contextlib.contextmanager
def _stderr_closed() -> Iterator[None]:
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)
