"""How well each item of a source suits the decoder's state (Eqs. 134 and 137)."""

import abc
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear


class Score(Layer, abc.ABC):
    """`source` is a number, by which a score can keep other weights for each source."""

    def prepare(self, items: tf.Tensor, source: int) -> tf.Tensor:
        """The work on `items` [items, width] that needs no state, and so is done once: the keys."""
        return items

    @abc.abstractmethod
    def call(self, state: tf.Tensor, keys: tf.Tensor, source: int) -> tf.Tensor:
        """[turns, beams, width] and [turns, time, depth] to [turns, beams, time]."""


class LuongScore(Score):
    """(W h)·m"""

    def __init__(self, *, sources: Sequence[str], width: int, **options: Any) -> None:
        super().__init__(**options)
        self.count, self.width = len(sources), width

    def build(self, state_shape: tuple) -> None:
        self.query = self.add_matrix("query", (self.count * self.width, self.width))

    def call(self, state: tf.Tensor, keys: tf.Tensor, source: int) -> tf.Tensor:
        return tf.matmul(self.projected(state, source), keys, transpose_b=True)

    def projected(self, state: tf.Tensor, source: int) -> tf.Tensor:
        """W h, by that source's rows of `query`."""
        every = self.multiply(tf.reshape(state, [-1, self.width]), self.query, transpose=True)
        return tf.reshape(tf.split(every, self.count, 1)[source], tf.shape(state))


class BahdanauScore(LuongScore):
    """v·tanh(W h + U m), which is the paper's v·tanh(W [h ⊕ m]) with its matrix in two parts."""

    def __init__(self, *, sources: Sequence[str], width: int, **options: Any) -> None:
        super().__init__(sources=sources, width=width, **options)
        self.key_layers = [
            Linear(width, use_bias=False, name=f"{self.name}_{s}_keys") for s in sources
        ]

    def build(self, state_shape: tuple) -> None:
        super().build(state_shape)
        self.scorers = self.add_weight((self.count, self.width), "glorot_uniform", name="scorers")

    def prepare(self, items: tf.Tensor, source: int) -> tf.Tensor:
        return self.key_layers[source](items)

    def call(self, state: tf.Tensor, keys: tf.Tensor, source: int) -> tf.Tensor:
        # [turns, beams, time, width]
        joined = tf.tanh(self.projected(state, source)[:, :, None] + keys[:, None])
        return tf.tensordot(joined, self.scorers.value[source], 1)
