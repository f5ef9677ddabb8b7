import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.models.layers.base import dropout_mask


def mask(seed=(0, 0), site="guide", rate=0.2):
    return dropout_mask([301, 333], rate, tf.constant(seed, tf.int64), site).numpy()


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.9])
def test_it_drops_at_its_rate_and_keeps_the_mean(rate):
    assert np.mean(mask(rate=rate) == 0) == pytest.approx(rate, abs=0.005)
    assert mask(rate=rate).mean() == pytest.approx(1, abs=0.03)


def test_it_depends_on_the_seed_and_the_site_alone():
    np.testing.assert_array_equal(mask(), mask())
    for other in (mask(seed=(0, 1)), mask(seed=(1, 0)), mask(site="history")):
        assert abs(np.corrcoef(mask().ravel(), other.ravel())[0, 1]) < 0.02
