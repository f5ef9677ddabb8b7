"""The fusion systems' attention: one query for a whole turn, over its video's frames."""

import abc
from typing import Any

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.models.layers.token_summarizer import Summaries, by_row, summarize
from t2t_avsd.sequences import Padded, Sequences


class GuidedAttention(Layer, abc.ABC):
    """A small network scores each pair of a query and a frame. A frame's part is applied once."""

    def __init__(self, *, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.units = width // 2
        self.query = Linear(self.units, name=f"{self.name}_query")
        self.keys = Linear(self.units, name=f"{self.name}_keys")

    def build(self, queries_shape: tuple) -> None:
        self.scorer = self.add_weight((self.units, 1), "glorot_uniform", name="scorer")

    @abc.abstractmethod
    def join(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """All [pairs, units]."""

    def call(
        self, queries: tf.Tensor, row: tf.Tensor, memory: Padded, training: bool = False
    ) -> Summaries:
        """Each of `queries` [turns, query width] looks at row `row[turn]` of `memory`."""
        items = Sequences.from_padded(*memory).select(row)
        pairs = tf.cast(tf.where(items.mask()), tf.int32)  # Turn and time. Padding has none.
        joined = self.join(
            tf.gather(self.query(queries), pairs[:, 0]),
            tf.gather(self.keys(items.values), tf.gather_nd(items.index, pairs)),
        )
        scores = tf.matmul(joined, self.scorer.value)[:, 0]
        grouped = by_row(tf.scatter_nd(pairs, scores, tf.shape(items.index)), row, memory)
        return summarize(grouped.padded(), grouped.lengths, memory, training)


class AdditiveAttention(GuidedAttention):
    """Hori et al.'s score: v·tanh(W q + V r)."""

    def join(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.tanh(queries + keys)


class ProductAttention(GuidedAttention):
    """Le et al.'s score: v·relu(U (relu(W q) ⊙ relu(V r)))."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.hidden = Linear(self.units, name=f"{self.name}_hidden")

    def join(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self.hidden(tf.nn.relu(queries) * tf.nn.relu(keys)))
