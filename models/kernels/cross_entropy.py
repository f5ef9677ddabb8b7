"""Tensor2Tensor's smoothed cross-entropy, in few passes over the [tokens, words] logits."""

import math
from collections.abc import Callable

import tensorflow as tf

from t2t_avsd.modeling import gradients


def cross_entropy(logits: tf.Tensor, targets: tf.Tensor, smoothing: float) -> tf.Tensor:
    """Each token's loss. The other words share `smoothing`, and a perfect model scores 0."""
    words = logits.shape[1]
    right, wrong = 1 - smoothing, smoothing / (words - 1)
    entropy = -(right * math.log(right) + smoothing * math.log(wrong)) if smoothing else 0.0
    places = tf.stack([tf.range(tf.size(targets)), targets], 1)

    @gradients.custom
    def losses(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        log_probs = tf.nn.log_softmax(logits)

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            as_if_all_wrong = (tf.exp(log_probs) - wrong) * upstream[:, None]
            return tf.tensor_scatter_nd_sub(as_if_all_wrong, places, (right - wrong) * upstream)

        expected = (right - wrong) * tf.gather_nd(log_probs, places)
        if smoothing:
            expected += wrong * tf.reduce_sum(log_probs, 1)
        return -expected - entropy, gradient

    return losses(logits)
