"""Le et al.'s summary of a question: a few glimpses, each an attention over its own words."""

from typing import Any

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.models.layers.token_summarizer import summarize
from t2t_avsd.sequences import Padded, Sequences


class SelfAttention(Layer):
    def __init__(self, *, width: int, glimpses: int, **options: Any) -> None:
        super().__init__(**options)
        self.width, self.glimpses = width, glimpses
        self.hidden = Linear(width, name=f"{self.name}_hidden")
        self.scores = Linear(glimpses, use_bias=False, name=f"{self.name}_scores")

    def call(self, tokens: Sequences, training: bool = False) -> list[tf.Tensor]:
        """Each glimpse, [rows, width]."""
        scores = tokens.with_values(self.scores(tf.nn.relu(self.hidden(tokens.values))))
        by_glimpse = tf.transpose(scores.padded(), [0, 2, 1])  # [rows, glimpses, time]
        counts = tf.fill(tf.shape(tokens.lengths), self.glimpses)
        vectors, _ = summarize(by_glimpse, counts, Padded.of(tokens), training)
        return tf.unstack(tf.reshape(vectors, [-1, self.glimpses, self.width]), axis=1)
