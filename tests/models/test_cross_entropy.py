import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.models.cross_entropy import cross_entropy


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_it_is_the_divergence_from_the_smoothed_target(smoothing):
    rng = np.random.default_rng(0)
    logits, targets = tf.constant(rng.normal(0, 3, (5, 7)), tf.float32), np.int32([0, 6, 2, 2, 1])
    true = np.where(np.eye(7)[targets], 1 - smoothing, smoothing / 6)
    predicted = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    divergence = (true * np.log(np.maximum(true, 1e-30) / predicted)).sum(1)
    np.testing.assert_allclose(cross_entropy(logits, targets, smoothing), divergence, atol=1e-5)
