import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.modeling.hparams import Recipe
from t2t_avsd.training.optimizer import Adam, clipped_mean, learning_rate


def test_adam_is_kingma_and_bas_with_the_papers_settings():
    rng = np.random.default_rng(0)
    expected, mean, square = rng.normal(size=5), 0, 0
    weight = tf.Variable(expected, dtype=tf.float32)
    adam = Adam({"w": weight}, Recipe(), tf.distribute.get_strategy())
    for step in range(1, 6):
        gradient = rng.normal(size=5) * 1e-4
        adam.update([tf.constant(gradient, tf.float32)], 0.1, tf.constant(float(step)))
        mean, square = 0.85 * mean + 0.15 * gradient, 0.997 * square + 0.003 * gradient**2
        rate = 0.1 * np.sqrt(1 - 0.997**step) / (1 - 0.85**step)
        expected = expected - rate * mean / (np.sqrt(square) + 1e-6)
    np.testing.assert_allclose(weight, expected, atol=1e-4)


@pytest.mark.parametrize(("limit", "factor"), [(2.0, 0.04), (9.0, 0.1), (0.0, 0.1)])
def test_the_mean_is_clipped_by_its_global_norm(limit, factor):
    clipped, norm = clipped_mean([tf.constant([30.0]), tf.constant([40.0])], 10.0, limit)
    np.testing.assert_allclose([*np.ravel(clipped), norm], [30 * factor, 40 * factor, 5], 1e-6)


def test_the_rate_warms_up_from_one_percent_and_may_decay():
    rates = [learning_rate(Recipe(), step, 0) for step in (0, 50, 100, 10**5)]
    assert rates == pytest.approx([2e-6, 2e-5, 2e-4, 2e-4])
    decaying = Recipe(learning_rate_decay="linear", train_epochs=8)
    assert learning_rate(decaying, 500, 6.0) == pytest.approx(5e-5)
