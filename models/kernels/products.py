"""Matrix products whose shapes change at every call, in mixed precision.

Large products take their weights' dtype, and all else is float32: the products are where 16 bits
pay, and on CPUs 16-bit elementwise ops are slower than 32-bit ones.

oneDNN compiles a kernel, in a millisecond or two, for each new shape of a 16-bit product, of a
batched product, and of a product fused with a bias. Ragged batches have ever new shapes, so the
first kind is padded to a few sizes, and the other two are kept from it.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2t_avsd.modeling import gradients


def product(inputs: tf.Tensor, kernel: tf.Tensor, transpose: bool = False) -> tf.Tensor:
    """`inputs` [rows, n] times `kernel` or its transpose, in the kernel's dtype, as float32."""
    if kernel.dtype == tf.float32:
        result = tf.matmul(inputs, kernel, transpose_b=transpose)
        return tf.ensure_shape(result, result.shape)  # An op that keeps a bias from being fused.

    @gradients.custom
    def multiply(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        narrow = _narrow(inputs, kernel.dtype)

        def widen(result: tf.Tensor) -> tf.Tensor:
            return tf.cast(result[: inputs.shape[0] or tf.shape(inputs)[0]], tf.float32)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            upstream = _narrow(upstream, kernel.dtype)
            factors = (upstream, narrow) if transpose else (narrow, upstream)
            return (
                widen(tf.matmul(upstream, kernel, transpose_b=not transpose)),
                tf.matmul(*factors, transpose_a=True),
            )

        return widen(tf.matmul(narrow, kernel, transpose_b=transpose)), gradient

    return multiply(inputs, kernel)


def sum_of_outer_products(left: tf.Tensor, right: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """[rows, m] and [rows, n] to [m, n] in that dtype: a kernel's gradient."""
    return tf.matmul(_narrow(left, dtype), _narrow(right, dtype), transpose_a=True)


def _narrow(rows: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Casts to 16 bits, and adds rows of zeros up to one of a few sizes, unless it has only one."""
    if dtype == tf.float32 or rows.shape[0] is not None:
        return tf.cast(rows, dtype)
    count = tf.shape(rows)[0]
    padded = tf.pad(tf.cast(rows, dtype), [[0, -count % tf.where(count > 256, 128, 8)], [0, 0]])
    return tf.ensure_shape(padded, [None, rows.shape[1]])


def batch_product(
    left: tf.Tensor, right: tf.Tensor, transpose_left: bool = False, transpose_right: bool = False
) -> tf.Tensor:
    """A batched float32 product, by the version of the op that oneDNN leaves alone."""
    return tf.raw_ops.BatchMatMulV3(
        x=left, y=right, Tout=tf.float32, adj_x=transpose_left, adj_y=transpose_right
    )


def differentiable_batch_product(
    left: tf.Tensor, right: tf.Tensor, transpose_right: bool = False
) -> tf.Tensor:
    """`batch_product`, whose gradient would otherwise go back to oneDNN."""

    @gradients.custom
    def multiply(left: tf.Tensor, right: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            factors = (upstream, left) if transpose_right else (left, upstream)
            return (
                batch_product(upstream, right, transpose_right=not transpose_right),
                batch_product(*factors, transpose_left=True),
            )

        return batch_product(left, right, transpose_right=transpose_right), gradient

    return multiply(left, right)
