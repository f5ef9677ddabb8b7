"""Tensor2Tensor's smoothed cross-entropy."""

import math
from typing import NamedTuple

import tensorflow as tf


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
    log_probs = tf.nn.log_softmax(logits)
    of_target = tf.gather_nd(log_probs, tf.stack([tf.range(tf.size(targets)), targets], 1))
    of_others = tf.reduce_sum(log_probs, 1) - of_target
    if copying is not None:  # The other words count as written, which bounds the loss from above.
        written = copying.log_written + tf.where(copying.is_writable, of_target, -1e9)
        of_target = tf.reduce_logsumexp([written, copying.log_copied], 0)
        of_others += (words - 1) * copying.log_written
    return -(right * of_target + wrong * of_others if smoothing else of_target) - entropy
