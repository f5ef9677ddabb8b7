import numpy as np
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.scoring.bootstrap import paired_bootstrap
from t2t_avsd.scoring.measure import mean_measure

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=400)


def compare(*systems, groups=range(400), **options):
    measures = [[mean_measure("mean", values[:, None])] for values in systems]
    return [own["mean"] for own in paired_bootstrap(measures, list(groups), **options)]


def normal_interval(values):
    margin = 1.96 * values.std() / np.sqrt(len(values))
    return pytest.approx((values.mean() - margin, values.mean() + margin), abs=margin / 10)


def test_intervals_of_a_mean_are_the_textbook_ones_and_differences_are_paired():
    gain = RNG.normal(0.02, 0.05, size=400)
    first, second, same = compare(VALUES, VALUES + gain, VALUES, samples=4000)
    assert first.score == pytest.approx(VALUES.mean())
    assert first.interval == normal_interval(VALUES)
    assert second.difference == pytest.approx(gain.mean())
    assert second.difference_interval == normal_interval(gain)
    assert second.is_significant
    assert second.score < first.interval[1]  # Unpaired intervals would have missed it.
    assert same.difference_interval == (0, 0)
    assert not same.is_significant


def test_repeating_each_answer_within_its_dialogue_narrows_nothing():
    [repeated] = compare(np.repeat(VALUES, 10), groups=np.repeat(range(400), 10))
    assert repeated.interval == pytest.approx(compare(VALUES)[0].interval)


def test_the_seed_decides_the_samples():
    assert compare(VALUES) == compare(VALUES) != compare(VALUES, seed=1)


@pytest.mark.parametrize("samples", [0, 10**9])
def test_the_number_of_samples_is_bounded(samples):
    with pytest.raises(UserError, match="100 to 100,000 samples"):
        compare(VALUES, samples=samples)
