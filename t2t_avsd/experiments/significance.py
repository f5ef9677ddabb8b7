"""Whether two systems' scores over seeds differ by more than the seeds explain."""

from collections.abc import Sequence

from scipy import stats


def welch_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided. Welch's t-test does not assume that both systems vary alike."""
    if len(set(first)) == len(set(second)) == 1:  # With no spread, the test is undefined.
        return float(first[0] == second[0])
    return float(stats.ttest_ind(first, second, equal_var=False).pvalue)
