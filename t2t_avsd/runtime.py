"""Process-wide settings for TensorFlow. Importing this module does not import it."""

import contextlib
import os
import platform
import sys
from collections.abc import Iterator

_OP_THREADS, _LOG_LEVEL = "TF_NUM_INTRAOP_THREADS", "TF_CPP_MIN_LOG_LEVEL"
_MOST_CALLS = 16


def start_tensorflow(for_answering: bool = False) -> None:
    """Imports TensorFlow without its log noise. A program that imported it keeps its own way.

    An answer is thousands of small ops, each too brief to wake a second thread for. So
    `for_answering` gives each op one thread, and whole batches run side by side instead.
    An environment variable that the user has set wins, and none is left set.
    """
    if "tensorflow" in sys.modules:
        return
    defaults = {_LOG_LEVEL: "3"}
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on older processors, though it doubles their speed too.
        defaults["TF_ENABLE_ONEDNN_OPTS"] = "1"
    is_quiet = os.environ.get(_LOG_LEVEL, "3") == "3"
    # It reads both as it is imported. Its first lines come before it has read its log level.
    with _environment(defaults), _stderr_closed() if is_quiet else contextlib.nullcontext():
        import tensorflow as tf

        for gpu in tf.config.list_physical_devices("GPU"):  # Other processes may need it too.
            tf.config.experimental.set_memory_growth(gpu, True)
    if is_quiet:
        tf.get_logger().setLevel("ERROR")
    if for_answering and _OP_THREADS not in os.environ:
        tf.config.threading.set_intra_op_parallelism_threads(1)


def concurrent_calls() -> int:
    """How many calls into TensorFlow it takes to keep every core busy."""
    start_tensorflow()
    import tensorflow as tf

    cores = os.process_cpu_count() or 1
    op_threads = tf.config.threading.get_intra_op_parallelism_threads()
    op_threads = op_threads or int(os.environ.get(_OP_THREADS, 0)) or cores
    return min(max(cores // op_threads, 1), _MOST_CALLS)


@contextlib.contextmanager
def _environment(defaults: dict[str, str]) -> Iterator[None]:
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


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
