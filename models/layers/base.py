"""What our layers share: a mixed-precision matrix, and dropout from stateless seeds."""

import zlib

import keras
import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.models.kernels.products import product


class Layer(keras.layers.Layer):
    """Takes and returns float32. The constructor makes the weights, which `name` tells apart."""

    def __init__(self, name: str, compute: Compute) -> None:
        super().__init__(name=name, dtype=compute.policy, autocast=False)
        self.built = True

    def add_matrix(
        self, name: str, shape: tuple[int, int], initializer: object = "glorot_uniform"
    ) -> keras.Variable:
        """A weight for large products, which `matrix` reads in the policy's dtype."""
        return self.add_weight(name=name, shape=shape, initializer=initializer, autocast=False)

    def add_float32(
        self, name: str, shape: tuple[int, ...], initializer: object = "zeros"
    ) -> keras.Variable:
        return self.add_weight(shape, initializer, "float32", autocast=False, name=name)

    def matrix(self, weight: keras.Variable) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(weight.value), self.compute_dtype)


class Linear(Layer):
    """[rows, inputs] to [rows, outputs]."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        name: str,
        compute: Compute,
        use_bias: bool = True,
        initializer: str = "glorot_uniform",
    ) -> None:
        super().__init__(name, compute)
        self.kernel = self.add_matrix("kernel", (inputs, outputs), initializer)
        self.bias = self.add_float32("bias", (outputs,)) if use_bias else None

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = product(inputs, self.matrix(self.kernel))
        return outputs if self.bias is None else outputs + self.bias.value


def dropout(values: tf.Tensor, rate: float, seed: tf.Tensor | None, site: str) -> tf.Tensor:
    if seed is None or not rate:
        return values
    return values * dropout_mask(tf.shape(values), rate, seed, site)


def dropout_mask(shape: tf.Tensor, rate: float, seed: tf.Tensor, site: str) -> tf.Tensor:
    """0 or 1 / (1 - rate), as a function of the step's seed and of where it is drawn."""
    offset = tf.constant([zlib.crc32(site.encode()), 0], tf.int64)
    size = tf.reduce_prod(shape)
    # Drawing is the cost, so each 32 random bits serve two values.
    bits = tf.random.stateless_uniform([(size + 1) // 2], seed + offset, None, None, tf.int32)
    draws = tf.reshape(tf.bitcast(bits, tf.int16), [-1])[:size]
    kept = draws >= round((rate - 0.5) * (2**16 - 1))
    return tf.reshape(tf.cast(kept, tf.float32) * (1 / (1 - rate)), shape)
