"""Layers that start from a file's tensors. Each takes and returns float32."""

from typing import Any

import keras
import ml_dtypes
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd.pretrained.weights import Weights


class Pretrained(keras.layers.Layer):
    """Its `dtype` is that of its large matrices, which is where 16 bits save time and memory."""

    def __init__(self, **options: Any) -> None:
        super().__init__(autocast=False, **options)
        self.built = True

    def add_loaded(self, name: str, value: npt.NDArray, dtype: str = "float32") -> keras.Variable:
        """No random start is drawn, which for a whole reader would take longer than loading it."""
        held = [value]  # Keras keeps the initializer, which must not keep the array.
        return self.add_weight(
            value.shape,
            lambda shape, dtype: tf.cast(held.pop(), dtype),
            dtype,
            trainable=False,
            autocast=False,
            name=name,
        )


class Projection(Pretrained):
    """[rows, inputs] to [rows, outputs]. The kernel is [outputs, inputs], as it is stored."""

    def __init__(
        self, kernel: npt.NDArray, bias: npt.NDArray | None, dtype: str, compact: bool = False
    ) -> None:
        """A `compact` kernel is held in 16 bits if that loses nothing, and widened at each call.

        That halves its memory, and costs little where a call has many rows.
        """
        super().__init__(dtype=dtype)
        is_narrow = compact and np.array_equal(kernel.astype(ml_dtypes.bfloat16), kernel)
        self.kernel = self.add_loaded("kernel", kernel, "bfloat16" if is_narrow else dtype)
        self.bias = None if bias is None else self.add_loaded("bias", bias, dtype)

    @classmethod
    def of(cls, weights: Weights, dtype: str, compact: bool = False) -> Projection:
        return cls(weights["weight"], weights.get("bias"), dtype, compact)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        kernel = self.kernel.value
        if kernel.dtype != self.dtype:
            with tf.control_dependencies([inputs]):  # Or every layer's would be widened at once.
                kernel = tf.cast(kernel.read_value(), self.dtype)
        outputs = tf.matmul(tf.cast(inputs, self.dtype), kernel, transpose_b=True)
        if self.bias is not None:
            outputs = tf.nn.bias_add(outputs, self.bias.value)
        return tf.cast(outputs, tf.float32)


class Norm(Pretrained):
    """Layer normalisation where the file has a bias, and RMS normalisation where it has none."""

    def __init__(self, weights: Weights, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.scale = self.add_loaded("scale", weights["weight"])
        bias = weights.get("bias")
        self.bias = None if bias is None else self.add_loaded("bias", bias)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.bias is not None:
            inputs -= tf.reduce_mean(inputs, -1, keepdims=True)
        power = tf.reduce_mean(tf.square(inputs), -1, keepdims=True)
        outputs = inputs * tf.math.rsqrt(power + self.epsilon) * self.scale.value
        return outputs if self.bias is None else outputs + self.bias.value
