"""Chooses a model's kernels and precision for the machine that it is on."""

from pathlib import Path

import tensorflow as tf

from t2t_avsd.modeling.model import Compute


def inference_compute(precision: str) -> Compute:
    """In bfloat16 the matrices are stored so, and nothing is cast at each answer."""
    return Compute(precision, "gpu" if tf.config.get_visible_devices("GPU") else "cpu")


def training_compute(precision: str, on_gpu: bool) -> Compute:
    if precision == "auto":
        precision = "bfloat16" if _gains_by_bfloat16(on_gpu) else "float32"
    policy = precision if precision == "float32" else f"mixed_{precision}"
    return Compute(policy, "gpu" if on_gpu else "cpu")


def _gains_by_bfloat16(on_gpu: bool) -> bool:
    if on_gpu:
        details = map(
            tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")
        )
        return all(gpu.get("compute_capability", (0,)) >= (8, 0) for gpu in details)
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
