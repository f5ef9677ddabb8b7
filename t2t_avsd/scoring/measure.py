"""What every metric gives: statistics of each answer, and the scores of any sum of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

Table = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Measure:
    """One metric of one system.

    A corpus score is no mean of its answers' scores, but it is a function of sums over them. So one
    function scores an answer, the corpus, and every bootstrap sample.
    """

    keys: tuple[str, ...]
    statistics: Table  # [answers, statistics]
    score: Callable[[Table], Table]  # sums [n, statistics] -> [n, keys]

    def of_corpus(self) -> dict[str, float]:
        [scores] = self.score(self.statistics.sum(axis=0, keepdims=True))
        return dict(zip(self.keys, scores.tolist(), strict=True))

    def of_sums(self, sums: Table) -> dict[str, Table]:
        """sums [n, statistics] -> each key's scores [n]."""
        return dict(zip(self.keys, self.score(sums).T, strict=True))


def mean_measure(key: str, values: Sequence[Sequence[float]]) -> Measure:
    """The mean of all values, of which an answer may have any number. The mean of none is NaN."""
    return ratio_measure(key, np.array([(sum(own), len(own)) for own in values], float))


def ratio_measure(key: str, statistics: Table) -> Measure:
    """The sum of the first column of `statistics` [answers, 2], over the sum of the second."""
    return Measure((key,), statistics, _mean)


def _mean(sums: Table) -> Table:
    with np.errstate(invalid="ignore"):
        return sums[:, :1] / sums[:, 1:]
