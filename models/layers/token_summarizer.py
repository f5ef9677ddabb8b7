"""Section 3.2.1: each question token attends over the frames (Eqs. 46 to 49)."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from t2t_avsd.models.kernels.products import batch_product, softmax
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.sequences import Padded, Sequences


class Summaries(NamedTuple):
    vectors: tf.Tensor  # v, [queries, width]
    weights: tf.Tensor  # w_att, [queries, time]


class TokenSummarizer(Layer):
    """The trilinear score is w1·x + w2·r + w3·(x ⊙ r). Otherwise it is x·r.

    Its first term is the same for every frame and cancels in the softmax, so it has no weight
    here. The rest is (w2 + w3 ⊙ x)·r: one matrix product.
    """

    def __init__(self, *, trilinear: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.trilinear = trilinear

    def build(self, queries_shape: tuple) -> None:
        if self.trilinear:
            limit = (6 / (3 * queries_shape[1] + 1)) ** 0.5  # Glorot's, for W_sim as a whole.
            uniform = keras.initializers.RandomUniform(-limit, limit)
            self.similarity = self.add_weight((2, queries_shape[1]), uniform, name="similarity")

    def call(
        self,
        queries: tf.Tensor,
        row: tf.Tensor,
        memory: Padded,
        gate: tf.Tensor | None = None,
        training: bool = False,
    ) -> Summaries:
        """Each of `queries` [queries, width] looks at row `row[q]` of `memory`, in rising order.

        Given `gate` [queries, width], the scores are those of the gated items r ⊙ g.
        """
        if self.trilinear:
            w2, w3 = tf.unstack(self.similarity.value)
            queries = w2 + w3 * queries
        if gate is not None:
            queries *= gate
        grouped = by_row(queries, row, memory)
        scores = batch_product(
            grouped.padded(), memory.items, transpose_right=True, training=training
        )
        return summarize(scores, grouped.lengths, memory, training)


def by_row(queries: tf.Tensor, row: tf.Tensor, memory: Padded) -> Sequences:
    """`queries` [queries, ...] in a group for each row, which they then meet in one product."""
    counts = tf.math.unsorted_segment_sum(tf.ones_like(row), row, tf.size(memory.lengths))
    return Sequences.from_flat(queries, counts)


def summarize(scores: tf.Tensor, counts: tf.Tensor, memory: Padded, training: bool) -> Summaries:
    """Eqs. 48 and 49, from `scores` [rows, queries, time] for `counts` queries of each row.

    An empty row, such as a missing video, sums up to 0.
    """
    is_item = memory.mask()[:, None]
    weights = softmax(scores + tf.where(is_item, 0.0, -1e9)) * tf.cast(is_item, tf.float32)
    vectors = batch_product(weights, memory.items, training=training)
    return Summaries(*(Sequences.from_padded(x, counts).flat() for x in (vectors, weights)))
