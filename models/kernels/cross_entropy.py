"""Tensor2Tensor's smoothed cross-entropy, in few passes over the [tokens, words] logits."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2t_avsd.modeling import gradients

LogProbs = Callable[[tf.Tensor], tf.Tensor]


def cross_entropy(
    logits: tf.Tensor, targets: tf.Tensor, smoothing: float, mixed: LogProbs = tf.identity
) -> tf.Tensor:
    """Each token's loss. The other words share `smoothing`, and a perfect model scores 0.

    For a model that has another way to say a word, `mixed` adds it to the targets' log-probability.
    """
    words = logits.shape[1]
    right, wrong = 1 - smoothing, smoothing / (words - 1)
    entropy = -(right * math.log(right) + smoothing * math.log(wrong)) if smoothing else 0.0
    places = tf.stack([tf.range(tf.size(targets)), targets], 1)

    @gradients.custom
    def log_probs_of(logits: tf.Tensor) -> tuple[Any, Callable[..., tf.Tensor]]:
        """That of each target, and the sum over all words."""
        log_probs = tf.nn.log_softmax(logits)

        def gradient(d_target: tf.Tensor, d_sum: tf.Tensor) -> tf.Tensor:
            d_logits = d_sum[:, None] - tf.exp(log_probs) * (d_target + words * d_sum)[:, None]
            return tf.tensor_scatter_nd_add(d_logits, places, d_target)

        return (tf.gather_nd(log_probs, places), tf.reduce_sum(log_probs, 1)), gradient

    of_target, of_all = log_probs_of(logits)
    expected = (right - wrong) * mixed(of_target)
    return -(expected + wrong * of_all if smoothing else expected) - entropy
