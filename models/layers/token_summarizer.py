"""Section 3.2.1: each question token attends over the frames (Eqs. 46 to 49)."""

from typing import NamedTuple

import keras
import tensorflow as tf

from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.kernels.attention import masked_softmax
from t2t_avsd.models.kernels.products import differentiable_batch_product
from t2t_avsd.models.layers.base import Layer


class Summaries(NamedTuple):
    vectors: tf.Tensor  # v, [queries, width]
    weights: tf.Tensor  # w_att, [queries, time]


class TokenSummarizer(Layer):
    """The trilinear score is w1·x + w2·r + w3·(x ⊙ r).

    Its first term is the same for every frame and cancels in the softmax, so it has no weight
    here. The rest is (w2 + w3 ⊙ x)·r: one matrix product.
    """

    def __init__(self, width: int, trilinear: bool, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.trilinear = trilinear
        if trilinear:
            limit = (6 / (3 * width + 1)) ** 0.5  # Glorot's, for W_sim as a whole.
            uniform = keras.initializers.RandomUniform(-limit, limit)
            self.similarity = self.add_float32("similarity", (2, width), uniform)  # w2, w3

    def call(
        self,
        queries: tf.Tensor,
        dialogue: tf.Tensor,
        video: Video,
        frame_gate: tf.Tensor | None = None,
    ) -> Summaries:
        """Each of `queries` [queries, width] looks at video `dialogue[q]`, which never decreases.

        Given `frame_gate` [queries, width], the scores are those of the gated frames r ⊙ g.
        """
        if self.trilinear:
            frame_term, product_term = tf.unstack(self.similarity.value)
            queries = frame_term + product_term * queries
        if frame_gate is not None:
            queries *= frame_gate

        # All of a dialogue's queries meet its video in one product: [dialogues, queries, time].
        grouped = by_video(queries, dialogue, video)
        scores = differentiable_batch_product(grouped.padded(), video.frames, transpose_right=True)
        return summarize(scores, grouped.lengths, video)


def by_video(rows: tf.Tensor, dialogue: tf.Tensor, video: Video) -> Sequences:
    """`rows` [queries, ...] in a group for each video."""
    counts = tf.math.unsorted_segment_sum(tf.ones_like(dialogue), dialogue, tf.size(video.counts))
    return Sequences.from_flat(rows, counts)


def summarize(scores: tf.Tensor, counts: tf.Tensor, video: Video) -> Summaries:
    """Eqs. 48 and 49, from `scores` [dialogues, queries, time] for `counts` queries of each video.

    A video with no frames sums up to 0.
    """
    is_frame = tf.range(tf.shape(video.frames)[1]) < video.counts[:, None]
    weights = masked_softmax(scores, is_frame[:, None])
    vectors = differentiable_batch_product(weights, video.frames)
    return Summaries(*(Sequences.from_padded(x, counts).flat() for x in (vectors, weights)))
