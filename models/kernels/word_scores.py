"""Eq. 141 in decoding, where reading the table of words is most of a step."""

import tensorflow as tf

from t2t_avsd.models.kernels.products import product

_ROWS = 48  # XLA compiles for each multiple of this.


def logits_in_halves(hidden: tf.Tensor, table: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """For a lone turn, whose ops have one thread each: two can run on two cores."""
    halves = table[: table.shape[0] // 2], table[table.shape[0] // 2 :]
    return tf.concat([product(hidden, half, transpose=True) for half in halves], 1) + bias


def fused_log_probs(hidden: tf.Tensor, table: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """For a batch, whose logits are then gone through once."""
    rows = tf.shape(hidden)[0]
    padded = tf.pad(tf.cast(hidden, table.dtype), [[0, -rows % _ROWS], [0, 0]])
    return _log_softmax(tf.matmul(padded, table, transpose_b=True), bias)[:rows]


@tf.function(jit_compile=True, autograph=False)
def _log_softmax(logits: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.log_softmax(tf.cast(logits, tf.float32) + bias)
