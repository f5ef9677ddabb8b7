"""Le et al.'s summary of a question: a few glimpses, each an attention over its own words."""

import tensorflow as tf

from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.models.layers.token_summarizer import summarize


class SelfAttention(Layer):
    def __init__(self, width: int, glimpses: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.width, self.glimpses = width, glimpses
        self.hidden = Linear(width, width, f"{name}_hidden", compute)
        self.scores = Linear(width, glimpses, f"{name}_scores", compute, use_bias=False)

    def call(self, tokens: Sequences) -> list[tf.Tensor]:
        """Each glimpse, [rows, width]."""
        scores = tokens.with_values(self.scores(tf.nn.relu(self.hidden(tokens.values))))
        vectors, _ = summarize(
            tf.transpose(scores.padded(), [0, 2, 1]),  # [rows, glimpses, time]
            tf.fill(tf.shape(tokens.lengths), self.glimpses),
            Video(tokens.padded(), tokens.lengths),
        )
        return tf.unstack(tf.reshape(vectors, [-1, self.glimpses, self.width]), axis=1)
