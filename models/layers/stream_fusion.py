"""Three ways to make one vector of several streams' summaries. A missing stream takes no part."""

import abc
import math
from collections.abc import Sequence

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear


class StreamFusion(Layer, abc.ABC):
    """Stream k's summary c_k is projected to d_k, and the result is tanh of their combination."""

    def __init__(self, *, streams: int, width: int, name: str) -> None:
        super().__init__(name=name)
        self.outputs = [Linear(width, name=f"{name}_{k}") for k in range(streams)]

    def call(
        self, summaries: Sequence[tf.Tensor], present: tf.Tensor, query: tf.Tensor
    ) -> tf.Tensor:
        """Each of `summaries` and the result are [turns, width]. `present` is [turns, streams]."""
        projected = [linear(c) for linear, c in zip(self.outputs, summaries, strict=True)]
        return tf.tanh(self.combine(projected, present, summaries, query))

    @abc.abstractmethod
    def combine(
        self,
        projected: Sequence[tf.Tensor],
        present: tf.Tensor,
        summaries: Sequence[tf.Tensor],
        query: tf.Tensor,
    ) -> tf.Tensor: ...


class LinearFusion(StreamFusion):
    """The sum of the d_k."""

    def combine(self, projected: Sequence[tf.Tensor], present: tf.Tensor, *_: object) -> tf.Tensor:
        return _weighted_sum(tf.cast(present, tf.float32), projected)


class AttentiveFusion(StreamFusion):
    """The d_k, weighted by a softmax over the streams of v·tanh(W q + V_k c_k + b_k)."""

    def __init__(self, *, streams: int, width: int, name: str) -> None:
        super().__init__(streams=streams, width=width, name=name)
        self.units = width // 2
        self.query = Linear(self.units, use_bias=False, name=f"{name}_query")
        self.keys = [Linear(self.units, name=f"{name}_{k}_keys") for k in range(streams)]

    def build(self, summaries_shape: list) -> None:
        self.scorer = self.add_weight((1, self.units), "glorot_uniform", name="scorer")

    def combine(
        self,
        projected: Sequence[tf.Tensor],
        present: tf.Tensor,
        summaries: Sequence[tf.Tensor],
        query: tf.Tensor,
    ) -> tf.Tensor:
        keys = tf.stack([linear(c) for linear, c in zip(self.keys, summaries, strict=True)], 1)
        scores = tf.reduce_sum(tf.tanh(keys + self.query(query)[:, None]) * self.scorer.value, 2)
        weights = tf.nn.softmax(tf.where(present, scores, -1e9))
        return _weighted_sum(tf.where(present, weights, 0.0), projected)


class ProductFusion(StreamFusion):
    """The elementwise product of the relu(d_k)."""

    def combine(self, projected: Sequence[tf.Tensor], present: tf.Tensor, *_: object) -> tf.Tensor:
        return math.prod(
            tf.where(present[:, k, None], tf.nn.relu(d), 1.0) for k, d in enumerate(projected)
        )


def _weighted_sum(weights: tf.Tensor, vectors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.reduce_sum(weights[:, :, None] * tf.stack(vectors, 1), 1)
