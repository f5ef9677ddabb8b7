"""Chooses a model's devices, kernels and precision for the machine that it is on."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.modeling.model import Compute


def use_gpus(worker_gpu: int | None) -> int:
    """Hides all but that many GPUs, and returns how many. The default is one, if there is one.

    Each then takes memory as it needs it, so that other processes can share it. A program that
    has already run TensorFlow keeps the devices that it has.
    """
    gpus = tf.config.get_visible_devices("GPU")
    wanted = min(len(gpus), 1) if worker_gpu is None else worker_gpu
    if wanted > len(gpus):
        raise UserError(
            f"--worker_gpu={wanted}, but TensorFlow finds {len(gpus)} GPUs. Its CUDA libraries "
            "come with the `gpu` extra. To use the CPU, give --worker_gpu=0."
        )
    if wanted < len(gpus):
        try:
            tf.config.set_visible_devices(gpus[:wanted], "GPU")
        except RuntimeError:
            if worker_gpu is None:
                return len(gpus)
            raise UserError(
                f"--worker_gpu={wanted}, but TensorFlow has already started on {len(gpus)} GPUs. "
                "Choose them with CUDA_VISIBLE_DEVICES."
            ) from None
    for gpu in gpus[:wanted]:
        # TensorFlow has started, or the program has given this GPU a memory limit of its own.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
    return wanted


def use_exact_float32() -> None:
    """For a process that answers: its GPUs multiply float32 as a CPU does.

    From Ampere on they otherwise use TF32, which keeps 10 of float32's 23 bits.
    """
    tf.config.experimental.enable_tensor_float_32_execution(False)


@contextlib.contextmanager
def tensor_float_32(allowed: bool) -> Iterator[None]:
    """Sets TF32 for a while, in every thread, for a process that both trains and answers."""
    was_allowed = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(allowed)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_allowed)


def inference_compute(precision: str) -> Compute:
    """In bfloat16 the matrices are stored so, and nothing is cast at each answer."""
    return Compute(precision, "gpu" if tf.config.get_visible_devices("GPU") else "cpu")


def training_compute(precision: str, on_gpu: bool) -> Compute:
    if precision == "auto":
        precision = "bfloat16" if has_fast_bfloat16(on_gpu) else "float32"
    policy = precision if precision == "float32" else f"mixed_{precision}"
    return Compute(policy, "gpu" if on_gpu else "cpu")


def has_fast_bfloat16(on_gpu: bool) -> bool:
    """Whether the visible GPUs, or else the CPU, have instructions for its products."""
    if on_gpu:
        gpus = tf.config.get_visible_devices("GPU")
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0,)) >= (8, 0) for gpu in details)
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


@contextlib.contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise UserError(f"The device ran out of memory. {advice}") from None
