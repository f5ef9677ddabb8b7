"""Matrix products whose shapes change at every call, in mixed precision.

oneDNN compiles a kernel, in a millisecond or two, for each new shape of a 16-bit product, of a
batched product, of a product fused with a bias, and of a softmax. Ragged batches have ever new
shapes, so the first kind is padded to a few sizes, and the others are kept from it.
"""

from collections.abc import Callable

import tensorflow as tf

from t2t_avsd.models.kernels import gradients


def product(inputs: tf.Tensor, kernel: tf.Tensor, transpose: bool = False) -> tf.Tensor:
    """`inputs` [rows, n] times `kernel` or its transpose, in the kernel's dtype, as float32."""
    if kernel.dtype == tf.float32:
        result = tf.matmul(inputs, kernel, transpose_b=transpose)
        return tf.ensure_shape(result, result.shape)  # An op that keeps a bias from being fused.
    result = tf.matmul(_narrow(inputs, kernel.dtype), kernel, transpose_b=transpose)
    return tf.cast(result[: inputs.shape[0] or tf.shape(inputs)[0]], tf.float32)


def product_in_halves(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Times the kernel's transpose. Where an op has one thread, two can run on two cores."""
    halves = kernel[: kernel.shape[0] // 2], kernel[kernel.shape[0] // 2 :]
    return tf.concat([product(inputs, half, transpose=True) for half in halves], 1)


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
    left: tf.Tensor,
    right: tf.Tensor,
    transpose_left: bool = False,
    transpose_right: bool = False,
    training: bool = False,
) -> tf.Tensor:
    """A batched float32 product, by the version of the op that oneDNN leaves alone.

    Its gradient would go back to oneDNN, so in `training` it has its own, for `left` as it is.
    """

    def multiply(left: tf.Tensor, right: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            assert not transpose_left
            factors = (upstream, left) if transpose_right else (left, upstream)
            return (
                batch_product(upstream, right, transpose_right=not transpose_right),
                batch_product(*factors, transpose_left=True),
            )

        adjoints = {"adj_x": transpose_left, "adj_y": transpose_right}
        return tf.raw_ops.BatchMatMulV3(x=left, y=right, Tout=tf.float32, **adjoints), gradient

    return gradients.custom(multiply, training)(left, right)


def softmax(scores: tf.Tensor) -> tf.Tensor:
    """By ops that oneDNN leaves alone."""
    return tf.exp(tf.nn.log_softmax(scores))
