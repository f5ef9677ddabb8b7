"""A video's index, and the ways to choose from it. A row stands for the 2 s around its picture."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from t2t_avsd.data.dialogue import Frames, Span

Scores = npt.NDArray[np.float32]  # [rows]

_REACH = 2.0  # Rows: the deviation of the neighbourhood whose scores are pooled.
_LIKENESS = 0.3  # A neighbour whose cosine is this much under 1 counts 1/e as much.
_SPAN_DROP = 0.3  # A span ends where the score has fallen this far from its peak to the median.


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True, eq=False)
class SearchIndex:
    vectors: Frames  # [rows, width], each of length 1.
    rate: float
    seconds: float

    def __len__(self) -> int:
        return len(self.vectors)

    def time(self, row: int) -> float:
        return min((row + 0.5) / self.rate, self.seconds)

    def rows(self, span: Span) -> range:
        """At least one, which past the video's end is the last."""
        first = min(int(span[0] * self.rate), len(self) - 1)
        return range(first, max(min(math.ceil(span[1] * self.rate), len(self)), first + 1))

    def span(self, rows: range) -> Span:
        end = self.seconds if rows.stop == len(self) else rows.stop / self.rate
        return round(rows.start / self.rate, 1), round(end, 1)

    def similarity(self, text: np.ndarray) -> Scores:
        """Eq. 46, pooled over like neighbours, since one picture's score is noisy."""
        neighbours, weights = self._neighbourhoods
        return np.sum((self.vectors @ text)[neighbours] * weights, 1)

    def spread(self, rows: range, count: int) -> list[int]:
        """The most typical row of each of `count` equal parts, which a fade or a blur is not."""
        chosen = []
        for part in np.array_split(np.array(rows), min(count, len(rows))):
            typical = self.vectors[part] @ self.vectors[part].sum(0)
            chosen.append(int(part[np.argmax(typical - 1e-3 * abs(part - part.mean()))]))
        return chosen

    @functools.cached_property
    def _neighbourhoods(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's neighbours and their shares, both [rows, neighbours]."""
        steps = np.arange(-int(3 * _REACH), int(3 * _REACH) + 1)
        wanted = np.arange(len(self))[:, None] + steps
        neighbours = wanted.clip(0, len(self) - 1)
        cosines = np.stack([np.sum(self.vectors * self.vectors[n], 1) for n in neighbours.T], 1)
        weights = np.exp((cosines - 1) / _LIKENESS - (steps / _REACH) ** 2 / 2) * (
            wanted == neighbours
        )
        return neighbours, (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def peaks(scores: Scores, rows: range, count: int) -> list[int]:
    """The best of `rows`, best first. A row next to a chosen one would add little."""
    chosen: list[int] = []
    for row in rows.start + np.argsort(-scores[rows.start : rows.stop], kind="stable"):
        if all(abs(row - other) > 1 for other in chosen):
            chosen.append(int(row))
        if len(chosen) == count:
            break
    return chosen


def around(scores: Scores, chosen: Sequence[int], rows: range) -> list[range]:
    """The stretches of `rows` that score nearly as well as the chosen ones, in their order."""
    best = scores[chosen[0]]
    is_high = scores >= best - _SPAN_DROP * max(best - np.median(scores), 0)
    is_high[list(chosen)] = True
    high = rows.start + np.flatnonzero(is_high[rows.start : rows.stop])
    runs = [range(r[0], r[-1] + 1) for r in np.split(high, np.flatnonzero(np.diff(high) > 1) + 1)]
    return list(dict.fromkeys(next(run for run in runs if row in run) for row in chosen))
