"""Teaches a question's words where to look, from the spans that a dataset gives as evidence."""

import tensorflow as tf

from t2t_avsd.data.batching import Spans


def evidence_losses(
    attention: tf.Tensor, counts: tf.Tensor, spans: Spans, rate: float
) -> tf.Tensor:
    """[turns]: how far the words' mean attention diverges from an even one over the true spans.

    `attention` is [turns, tokens, time], over `counts` [turns] frames. A turn with no span has 0.
    """
    time = tf.range(tf.shape(attention)[2])
    edges = tf.cast(time, tf.float32)
    starts, ends = tf.unstack(rate * spans.seconds[:, :, None], axis=1)
    overlap = tf.nn.relu(tf.minimum(ends, edges + 1) - tf.maximum(starts, edges))  # [spans, time]
    covered = tf.minimum(tf.math.unsorted_segment_sum(overlap, spans.turn, tf.size(counts)), 1)
    true, looked = (
        tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))
        for weights in (tf.where(time < counts[:, None], covered, 0.0), tf.reduce_sum(attention, 1))
    )
    return tf.reduce_sum(tf.math.xlogy(true, true) - true * tf.math.log(looked + 1e-9), 1)
