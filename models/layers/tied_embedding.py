"""Section 4.2: one matrix embeds every word, and scores the decoder's outputs (Eq. 141)."""

import math

import keras
import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import take
from t2t_avsd.models.kernels.products import product
from t2t_avsd.models.layers.base import Layer

_ROWS = 48  # XLA compiles for each multiple of this.


class TiedEmbedding(Layer):
    def __init__(self, words: int, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.words, self.width = words, width
        self.xla = compute.kernels == "cpu"
        normal = keras.initializers.RandomNormal(stddev=width**-0.5)
        self.table = self.add_matrix("table", (words, width), normal)
        self.bias = self.add_float32("bias", (words,))

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """[tokens] to [tokens, width]."""
        rows = take(tf.convert_to_tensor(self.table.value), ids)
        return tf.cast(rows, tf.float32) * math.sqrt(self.width)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """[rows, width] to [rows, words]."""
        table = self.matrix(self.table)
        if not _is_lone_turn(hidden):
            return product(hidden, table, transpose=True) + self.bias.value
        # Reading the table is most of its step, and two ops can run on two cores.
        halves = table[: self.words // 2], table[self.words // 2 :]
        logits = tf.concat([product(hidden, half, transpose=True) for half in halves], 1)
        return logits + self.bias.value

    def log_probs(self, hidden: tf.Tensor) -> tf.Tensor:
        """The log-softmax of `logits`, for decoding."""
        if _is_lone_turn(hidden) or not self.xla:
            return tf.nn.log_softmax(self.logits(hidden))
        rows, table = tf.shape(hidden)[0], self.matrix(self.table)
        padded = tf.pad(tf.cast(hidden, table.dtype), [[0, -rows % _ROWS], [0, 0]])
        logits = tf.matmul(padded, table, transpose_b=True)
        return _fused_log_softmax(logits, tf.convert_to_tensor(self.bias.value))[:rows]


def _is_lone_turn(hidden: tf.Tensor) -> bool:
    """Only its search has fixed shapes."""
    return hidden.shape[0] is not None


@tf.function(jit_compile=True, autograph=False)
def _fused_log_softmax(logits: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.log_softmax(tf.cast(logits, tf.float32) + bias)
