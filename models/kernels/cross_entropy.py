"""Tensor2Tensor's smoothed cross-entropy, in few passes over the [tokens, words] logits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd.modeling import gradients


class Copying(NamedTuple):
    """Another way to say a word, beside the logits' softmax. Each part is [tokens]."""

    log_copied: tf.Tensor  # The chance of saying the target that way.
    log_written: tf.Tensor  # The share that is left to the softmax.
    is_writable: tf.Tensor  # Whether the softmax can say the target.


def cross_entropy(
    logits: tf.Tensor, targets: tf.Tensor, smoothing: float, copying: Copying | None = None
) -> tf.Tensor:
    """Each token's loss. The other words share `smoothing`, and a perfect model scores 0."""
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
    of_others = of_all - of_target
    if copying is not None:  # The other words count as written, which bounds the loss from above.
        written = copying.log_written + tf.where(copying.is_writable, of_target, -1e9)
        of_target = tf.reduce_logsumexp([written, copying.log_copied], 0)
        of_others += (words - 1) * copying.log_written
    return -(right * of_target + wrong * of_others if smoothing else of_target) - entropy
