import math
import random

import pytest

from t2t_avsd.scoring.iou import iou_measures


def scores(predicted, references):
    return [m.of_corpus()[m.keys[0]] for m in iou_measures(predicted, references)]


@pytest.mark.parametrize(
    ("predicted", "reference", "expected"),
    [
        ([(0, 10)], [(0, 10)], [1, 1]),
        ([(5, 15)], [(0, 10)], [1 / 3, 1 / 3]),
        ([(20, 30)], [(0, 10)], [0, 0]),
        ([], [(0, 10)], [0, 0]),
        ([(0, 4), (4, 10)], [(0, 10)], [0.6, 1]),  # The best one alone, and both together.
        ([(0, 2)], [(0, 4), (1, 2), (6, 10)], [(0.5 + 0.5 + 0) / 3, 2 / 8]),
        ([(0.01, 0.09)], [(0.01, 0.09)], [1, 0]),  # Between two points of the grid.
        ([(0, 10)], [(5, 4)], [0, 0]),  # DSTC10 has spans that end before they start.
        ([(0, 1e9)], [(0, 5e8)], [0.5, 0.5]),
    ],
)
def test_one_turn_worked_by_hand(predicted, reference, expected):
    assert scores([predicted], [reference]) == pytest.approx(expected, abs=1e-6)


def test_iou1_averages_spans_and_iou2_averages_turns_with_evidence():
    references = [[(0, 2), (2, 4), (4, 6)], [(0, 5)], []]
    predicted = [[(0, 6)], [], [(0, 9)]]
    assert scores(predicted, references) == pytest.approx([(3 / 3 + 0) / 4, (1 + 0) / 2])
    assert all(map(math.isnan, scores([[(0, 9)]], [[]])))


def test_iou2_equals_a_walk_over_every_point_of_the_grid():
    rng = random.Random(0)

    def time():
        return round(rng.uniform(-1, 8), rng.choice([0, 1, 3]))

    for _ in range(500):
        sides = [[(time(), time()) for _ in range(rng.randint(1, 3))] for _ in range(2)]
        starts, ends = zip(*sides[0], *sides[1], strict=True)
        grid = range(int(min(starts) / 0.1), int(max(ends) / 0.1))
        a, b = ({t for t in grid for start, end in s if start <= t * 0.1 < end} for s in sides)
        assert scores(sides[:1], sides[1:])[1] == len(a & b) / (len(a | b) + 1e-8)
