"""Paired bootstrap intervals (Koehn, 2004): every system is scored on the same resampled sets."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from t2t_avsd.errors import UserError
from t2t_avsd.scoring.measure import Measure, Table

CONFIDENCE = 0.95
SAMPLES = 1000
MAX_SAMPLES = 100_000
# Half of a table's last digit. BLEU's smoothing makes scores of zero differ reliably, by less.
LEAST_DIFFERENCE = 5e-5

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """One score of one system, and how it differs from the first system's."""

    score: float
    interval: Interval
    difference: float
    difference_interval: Interval

    @property
    def is_significant(self) -> bool:
        return leaves_out_zero(self.difference, self.difference_interval)


def leaves_out_zero(difference: float, bounds: Interval) -> bool:
    low, high = bounds
    return (low > 0 or high < 0) and abs(difference) >= LEAST_DIFFERENCE


def check_samples(samples: int) -> None:
    if not 100 <= samples <= MAX_SAMPLES:
        raise UserError(f"The bootstrap takes 100 to {MAX_SAMPLES:,} samples, not {samples:,}.")


def paired_bootstrap(
    systems: Sequence[Sequence[Measure]],
    groups: Sequence[Hashable],
    samples: int = SAMPLES,
    seed: int = 0,
) -> list[dict[str, Estimate]]:
    """Each system's estimates, by key, with percentile intervals.

    `groups` names each answer's video. Whole videos are drawn, since answers about one video are
    not independent, and drawing them singly would make the intervals too narrow.
    """
    scores = [sampled_scores(measures, groups, samples, seed) for measures in systems]
    return [{key: _estimate(own[key], scores[0][key]) for key in own} for own in scores]


def sampled_scores(
    measures: Sequence[Measure], groups: Sequence[Hashable], samples: int, seed: int
) -> dict[str, Table]:
    """Each key's scores [1 + samples]: on the whole set, then on the sets that `seed` draws."""
    check_samples(samples)
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    statistics = np.hstack([measure.statistics for measure in measures])  # [answers, statistics]
    count = len(numbers)
    of_groups = np.zeros((count, statistics.shape[1]))
    np.add.at(of_groups, [numbers[group] for group in groups], statistics)
    random = np.random.default_rng(seed)
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(samples)
    )
    sums = np.array([statistics.sum(axis=0), *(times @ of_groups for times in draws)])
    ends = np.cumsum([measure.statistics.shape[1] for measure in measures])
    return {
        key: scores
        for measure, own in zip(measures, np.hsplit(sums, ends[:-1]), strict=True)
        for key, scores in measure.of_sums(own).items()
    }


def _estimate(scores: Table, first: Table) -> Estimate:
    differences = scores - first
    return Estimate(
        float(scores[0]), interval(scores[1:]), float(differences[0]), interval(differences[1:])
    )


def interval(values: Table) -> Interval:
    # An IoU is NaN on a sample that drew no evidence.
    low, high = np.nanquantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
