"""The paper's model, with a Transformer block in place of the BiLSTM over the history."""

import keras
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.question_guided import QuestionGuided
from t2t_avsd.sequences import Sequences


class CausalBlock(Layer):
    def __init__(self, width, dropout):
        super().__init__()
        self.rates = 10_000 ** -tf.linspace(0.0, 1.0, width // 2)
        self.attention = keras.layers.MultiHeadAttention(4, width // 4, dropout=dropout)
        self.norms = [keras.layers.LayerNormalization() for _ in range(2)]
        self.feedforward = keras.Sequential(
            [keras.layers.Dense(4 * width, activation="relu"), keras.layers.Dense(width)]
        )

    def call(self, dialogues, dialogue, lengths):
        """Turn t sees the first `lengths[t]` words of row `dialogue[t]`, and no later one."""
        x = dialogues.padded()  # [dialogues, time, width]
        angles = tf.range(tf.shape(x)[1], dtype=tf.float32)[:, None] * self.rates
        x += tf.concat([tf.sin(angles), tf.cos(angles)], 1)
        x = self.norms[0](x + self.attention(x, x, use_causal_mask=True))
        x = self.norms[1](x + self.feedforward(x))
        return Sequences.from_padded(x, dialogues.lengths).select(dialogue, lengths)


@registry.register_model
class HistoryTransformer(QuestionGuided):
    def make_layers(self, hparams):
        super().make_layers(hparams)
        self.history = CausalBlock(hparams.hidden_size, hparams.dropout)
