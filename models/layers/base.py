"""What our layers share: large matrices, whose products follow Keras's dtype policy."""

from typing import Any

import keras
import tensorflow as tf

from t2t_avsd.modeling.float32_layer import Float32Layer
from t2t_avsd.models.kernels.products import product


class Layer(Float32Layer):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.matrix_policy = keras.config.dtype_policy()

    def add_matrix(
        self, name: str, shape: tuple[int, int], initializer: object = "glorot_uniform"
    ) -> keras.Variable:
        dtype = self.matrix_policy.variable_dtype
        return self.add_weight(shape, initializer, dtype, autocast=False, name=name)

    def matrix(self, weight: keras.Variable) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(weight.value), self.matrix_policy.compute_dtype)

    def multiply(
        self, rows: tf.Tensor, weight: keras.Variable, transpose: bool = False
    ) -> tf.Tensor:
        """`rows` [rows, n] times a matrix or its transpose."""
        return product(rows, self.matrix(weight), transpose)


class Linear(Layer):
    """[rows, inputs] to [rows, outputs]: Keras's Dense, but quick when `rows` keeps changing."""

    def __init__(
        self,
        outputs: int,
        *,
        use_bias: bool = True,
        initializer: str = "glorot_uniform",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.outputs, self.use_bias, self.initializer = outputs, use_bias, initializer

    def build(self, input_shape: tuple) -> None:
        self.kernel = self.add_matrix("kernel", (input_shape[-1], self.outputs), self.initializer)
        if self.use_bias:
            self.bias = self.add_weight((self.outputs,), "zeros", name="bias")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = self.multiply(inputs, self.kernel)
        return outputs + self.bias.value if self.use_bias else outputs


def dropout_layer(rate: float) -> keras.layers.Dropout:
    return keras.layers.Dropout(rate, dtype="float32")
