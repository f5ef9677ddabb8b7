"""Section 4.2: one matrix embeds every word, and scores the decoder's outputs (Eq. 141)."""

import math

import keras
import tensorflow as tf

from t2t_avsd.modeling.compiling import compiled, frozen, is_compiling
from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import take
from t2t_avsd.models.kernels.products import product
from t2t_avsd.models.layers.base import Layer

_ROWS = 48  # XLA compiles for each multiple of this.
_MANY_WORDS = 10_000  # From here on, reading the table is most of a lone turn's step.


class TiedEmbedding(Layer):
    def __init__(self, words: int, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.words, self.width = words, width
        self.xla = compute.has_xla
        normal = keras.initializers.RandomNormal(stddev=width**-0.5)
        self.table = self.add_matrix("table", (words, width), normal)
        self.bias = self.add_float32("bias", (words,))

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """[tokens] to [tokens, width]."""
        rows = take(tf.convert_to_tensor(self.table.value), ids)
        return tf.cast(rows, tf.float32) * math.sqrt(self.width)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """[rows, width] to [rows, words]."""
        # XLA lays a 16-bit matrix out anew for each product, unless it is a constant.
        is_constant = is_compiling() and self.table.dtype == "bfloat16"
        table = frozen(self.table) if is_constant else self.matrix(self.table)
        return product(hidden, table, transpose=True) + self.bias.value

    def log_probs(self, hidden: tf.Tensor) -> tf.Tensor:
        """The log-softmax of `logits`, for decoding."""
        rows, table = tf.shape(hidden)[0], self.matrix(self.table)
        is_lone_turn = hidden.shape[0] is not None
        if is_lone_turn and not self.xla and self.words > _MANY_WORDS:
            # Two ops can run on two cores.
            halves = table[: self.words // 2], table[self.words // 2 :]
            logits = tf.concat([product(hidden, half, transpose=True) for half in halves], 1)
            return tf.nn.log_softmax(logits + self.bias.value)
        if is_lone_turn or not self.xla:
            return tf.nn.log_softmax(self.logits(hidden))
        padded = tf.pad(tf.cast(hidden, table.dtype), [[0, -rows % _ROWS], [0, 0]])
        logits = tf.matmul(padded, table, transpose_b=True)
        return _fused_log_softmax(logits, tf.convert_to_tensor(self.bias.value))[:rows]


@compiled
def _fused_log_softmax(logits: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.log_softmax(tf.cast(logits, tf.float32) + bias)
