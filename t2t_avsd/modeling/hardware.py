"""Chooses a model's devices, kernels and precision for the machine that it is on."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.modeling.model import Compute


def use_gpus(worker_gpu: int | None) -> int:
    """Hides all but that many GPUs, and returns how many. The default is one, if there is one."""
    gpus = tf.config.list_physical_devices("GPU")
    wanted = min(len(gpus), 1) if worker_gpu is None else worker_gpu
    if wanted > len(gpus):
        raise UserError(
            f"--worker_gpu={wanted}, but TensorFlow finds {len(gpus)} GPUs. Its CUDA libraries "
            "come with the `gpu` extra. To use the CPU, give --worker_gpu=0."
        )
    if gpus:
        tf.config.set_visible_devices(gpus[:wanted], "GPU")
    return wanted


def inference_compute(precision: str) -> Compute:
    """In bfloat16 the matrices are stored so, and nothing is cast at each answer."""
    return _compute(precision, on_gpu=bool(tf.config.get_visible_devices("GPU")))


def training_compute(precision: str, on_gpu: bool) -> Compute:
    if precision == "auto":
        precision = "bfloat16" if _gains_by_bfloat16(on_gpu) else "float32"
    return _compute(precision if precision == "float32" else f"mixed_{precision}", on_gpu)


@contextlib.contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise UserError(f"The device ran out of memory. {advice}") from None


def _compute(policy: str, on_gpu: bool) -> Compute:
    if on_gpu and policy == "float32":
        # From Ampere on, float32 products otherwise keep 10 bits, and answers differ from a CPU's.
        tf.config.experimental.enable_tensor_float_32_execution(False)
    return Compute(policy, "gpu" if on_gpu else "cpu")


def _gains_by_bfloat16(on_gpu: bool) -> bool:
    if on_gpu:
        gpus = tf.config.get_visible_devices("GPU")
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0,)) >= (8, 0) for gpu in details)
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
