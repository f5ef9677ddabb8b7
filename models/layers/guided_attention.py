"""The fusion systems' attention: one query for a whole turn, over its video's frames."""

import abc

import tensorflow as tf

from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences, take
from t2t_avsd.models.kernels.products import product
from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.models.layers.token_summarizer import Summaries, by_video, summarize


class GuidedAttention(Layer, abc.ABC):
    """A small network scores each pair of a query and a frame. A frame's part is applied once."""

    def __init__(self, query_width: int, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.units = width // 2
        self.query = Linear(query_width, self.units, f"{name}_query", compute)
        self.keys = Linear(width, self.units, f"{name}_keys", compute)
        self.scorer = self.add_float32("scorer", (self.units, 1), "glorot_uniform")

    @abc.abstractmethod
    def join(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """All [pairs, units]."""

    def call(self, queries: tf.Tensor, dialogue: tf.Tensor, video: Video) -> Summaries:
        """Each of `queries` [turns, query width] looks at video `dialogue[turn]`."""
        frames = Sequences.from_padded(video.frames, video.counts).select(dialogue)
        pairs = tf.cast(tf.where(frames.mask()), tf.int32)  # Turn and time. Padding has none.
        joined = self.join(
            take(self.query(queries), pairs[:, 0]),
            take(self.keys(frames.values), tf.gather_nd(frames.index, pairs)),
        )
        scores = product(joined, tf.convert_to_tensor(self.scorer.value))[:, 0]
        grouped = by_video(tf.scatter_nd(pairs, scores, tf.shape(frames.index)), dialogue, video)
        return summarize(grouped.padded(), grouped.lengths, video)


class AdditiveAttention(GuidedAttention):
    """Hori et al.'s score: v·tanh(W q + V r)."""

    def join(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.tanh(queries + keys)


class ProductAttention(GuidedAttention):
    """Le et al.'s score: v·relu(U (relu(W q) ⊙ relu(V r)))."""

    def __init__(self, query_width: int, width: int, name: str, compute: Compute) -> None:
        super().__init__(query_width, width, name, compute)
        self.hidden = Linear(self.units, self.units, f"{name}_hidden", compute)

    def join(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self.hidden(tf.nn.relu(queries) * tf.nn.relu(keys)))
