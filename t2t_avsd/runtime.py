"""Process-wide settings for TensorFlow. Importing this module does not import it."""

import contextlib
import os
import platform
import sys
from collections.abc import Iterator

_OP_THREADS = "TF_NUM_INTRAOP_THREADS"
_MOST_CALLS = 16


def start_tensorflow(for_answering: bool = False) -> None:
    """Imports TensorFlow without its log noise. A program that imported it keeps its own way.

    An answer is thousands of small ops, each too brief to wake a second thread for. So
    `for_answering` gives each op one thread, and whole batches run side by side instead.
    An environment variable that the user has set wins.
    """
    if "tensorflow" in sys.modules:
        return
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on older processors, though it doubles their speed too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Other processes may need the GPU.
    if for_answering:
        os.environ.setdefault(_OP_THREADS, "1")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        with _stderr_closed():  # Its first lines come before it reads its log level.
            import tensorflow as tf
        tf.get_logger().setLevel("ERROR")


def concurrent_calls() -> int:
    """How many calls into TensorFlow it takes to keep every core busy."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    op_threads = int(os.environ.get(_OP_THREADS, 0)) or cores
    return min(max(cores // op_threads, 1), _MOST_CALLS)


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
