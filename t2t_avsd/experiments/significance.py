"""Whether two systems' scores over seeds differ by more than the seeds explain."""

import statistics
from collections.abc import Sequence

import tensorflow as tf


def welch_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided. Welch's t-test does not assume that both systems vary alike."""
    difference = statistics.mean(first) - statistics.mean(second)
    errors = [(statistics.variance(own) / len(own), len(own) - 1) for own in (first, second)]
    variance = sum(error for error, _ in errors)
    if not variance:
        return float(difference == 0)
    freedom = 1 / sum((error / variance) ** 2 / degrees for error, degrees in errors)
    # Both tails of Student's distribution, as an incomplete beta function.
    arguments = freedom / 2, 0.5, freedom / (freedom + difference**2 / variance)
    return float(tf.math.betainc(*(tf.constant(number, tf.float64) for number in arguments)))
