"""DSTC10's two scores for the times that a system gives as evidence for its answers."""

from bisect import bisect_left
from collections.abc import Sequence

from t2t_avsd.data.dialogue import Span
from t2t_avsd.scoring.measure import Measure, mean_measure

MAX_SECONDS = 1e9

_TICK = 0.1  # Seconds between the points of IoU-2's grid.
_EPSILON = 1e-8  # The organisers add it to each union.

Evidence = Sequence[Span]


def iou_measures(predicted: Sequence[Evidence], references: Sequence[Evidence]) -> list[Measure]:
    """IoU-1, a mean over reference spans, and IoU-2, a mean over the turns that have any."""
    turns = list(zip(predicted, references, strict=True))
    best_of_each_span = [
        [max((_span_iou(span, guess) for guess in guesses), default=0.0) for span in spans]
        for guesses, spans in turns
    ]
    of_unions = [[_grid_iou(guesses, spans)] if spans else [] for guesses, spans in turns]
    return [mean_measure("IoU-1", best_of_each_span), mean_measure("IoU-2", of_unions)]


def _span_iou(first: Span, second: Span) -> float:
    starts, ends = zip(first, second, strict=True)
    overlap = min(ends) - max(starts)
    return overlap / (max(ends) - min(starts) + _EPSILON) if overlap > 0 else 0.0


def _grid_iou(first: Evidence, second: Evidence) -> float:
    both = [*first, *second]
    starts, ends = zip(*both, strict=True)
    # Rounded towards zero in floating point, as the organisers do. It can drop the last point.
    grid = range(int(min(starts) / _TICK), int(max(ends) / _TICK))
    union = _points_covered(both, grid)
    overlap = _points_covered(first, grid) + _points_covered(second, grid) - union
    return overlap / (union + _EPSILON)


def _points_covered(spans: Evidence, grid: range) -> int:
    """How many points have `start <= time < end` for some span, without visiting each."""
    covered = reached = 0
    for span in sorted(spans):
        start, end = (bisect_left(grid, time, key=lambda point: point * _TICK) for time in span)
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered
