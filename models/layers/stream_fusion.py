"""Three ways to make one vector of several streams' summaries. A missing stream takes no part."""

import math

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear


class StreamFusion(Layer):
    """Stream k's summary c_k is projected to d_k, and the result is tanh of their sum."""

    def __init__(self, *, streams: int, width: int, name: str) -> None:
        super().__init__(name=name)
        self.outputs = [Linear(width, name=f"{name}_{k}") for k in range(streams)]

    def call(self, summaries: list, present: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        """Each of `summaries` and the result are [turns, width]. `present` is [turns, streams]."""
        projected = _each(self.outputs, summaries)
        return tf.tanh(tf.reduce_sum(tf.where(present[:, :, None], projected, 0.0), 1))


class AttentiveFusion(StreamFusion):
    """The d_k are weighted by a softmax over the streams of v·tanh(W q + V_k c_k + b_k)."""

    def __init__(self, *, streams: int, width: int, name: str) -> None:
        super().__init__(streams=streams, width=width, name=name)
        self.query = Linear(width // 2, use_bias=False, name=f"{name}_query")
        self.keys = [Linear(width // 2, name=f"{name}_{k}_keys") for k in range(streams)]

    def build(self, summaries_shape: list) -> None:
        self.scorer = self.add_weight((1, summaries_shape[0][1] // 2), name="scorer")

    def call(self, summaries: list, present: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        joined = tf.tanh(_each(self.keys, summaries) + self.query(query)[:, None])
        scores = tf.where(present, tf.reduce_sum(joined * self.scorer.value, 2), -1e9)
        weights = tf.where(present, tf.nn.softmax(scores), 0.0)
        return tf.tanh(tf.reduce_sum(weights[:, :, None] * _each(self.outputs, summaries), 1))


class ProductFusion(StreamFusion):
    """In place of the sum, the elementwise product of the relu(d_k)."""

    def call(self, summaries: list, present: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        factors = tf.where(present[:, :, None], tf.nn.relu(_each(self.outputs, summaries)), 1.0)
        return tf.tanh(math.prod(tf.unstack(factors, axis=1)))


def _each(layers: list, summaries: list) -> tf.Tensor:
    """[turns, streams, width]: each stream's summary through its own layer."""
    return tf.stack([layer(c) for layer, c in zip(layers, summaries, strict=True)], 1)
