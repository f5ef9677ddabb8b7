"""Section 4.2: one matrix embeds every word, and scores the decoder's outputs (Eq. 141)."""

import math
from typing import Any

import keras
import tensorflow as tf

from t2t_avsd.modeling.mode import Mode
from t2t_avsd.models.kernels.products import product_in_halves
from t2t_avsd.models.layers.base import Layer


class TiedEmbedding(Layer):
    def __init__(self, *, words: int, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.words, self.width = words, width

    def build(self, input_shape: tuple) -> None:
        normal = keras.initializers.RandomNormal(stddev=self.width**-0.5)
        self.table = self.add_matrix("table", (self.words, self.width), normal)
        self.bias = self.add_weight((self.words,), "zeros", name="bias")

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """[tokens] to [tokens, width]."""
        rows = tf.gather(tf.convert_to_tensor(self.table.value), ids)
        return tf.cast(rows, tf.float32) * math.sqrt(self.width)

    def logits(self, hidden: tf.Tensor, mode: Mode) -> tf.Tensor:
        """[rows, width] to [rows, words]."""
        if mode is Mode.LONE_TURN:  # Reading the table is most of its step.
            return product_in_halves(hidden, self.matrix(self.table)) + self.bias.value
        return self.multiply(hidden, self.table, transpose=True) + self.bias.value
