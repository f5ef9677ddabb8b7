"""Scores for questions that come with candidate answers: multiple choice, and ranking."""

from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np

from t2t_avsd.data.dialogue import Turn
from t2t_avsd.scoring.measure import Measure, Table, mean_measure
from t2t_avsd.scoring.short_answers import ACCURACY
from t2t_avsd.text.tokenizer import words_of

MEAN_RANK = "Mean_rank"
RECALLS = {"R@1": 1, "R@5": 5, "R@10": 10}


def candidates_named(answers: Iterable[str], candidates: Sequence[str]) -> list[int]:
    """The numbers of those that are among `answers`, whatever their case and punctuation."""
    wanted = list(map(_plain, answers))
    return [number for number, candidate in enumerate(candidates) if _plain(candidate) in wanted]


def choice_measure(answers: Sequence[str], references: Sequence[Turn]) -> Measure:
    pairs = zip(answers, references, strict=True)
    return mean_measure(ACCURACY, [[bool(candidates_named([a], r.answers))] for a, r in pairs])


def rank_measure(rankings: Sequence[Sequence[int]], references: Sequence[Turn]) -> Measure:
    """By the rank of the true answer, from 1. Of several true ones, the best placed counts."""
    ranks = [
        1 + min(map(ranking.index, candidates_named(turn.answers, turn.candidates)))
        for ranking, turn in zip(rankings, references, strict=True)
    ]
    return _measure(np.array([_statistics(np.array([rank]))[0] for rank in ranks]))


def chance_measure(references: Sequence[Turn]) -> Measure:
    """What `rank_measure` would give on average, if the candidates were shuffled."""
    rows = []
    for turn in references:
        count, true = len(turn.candidates), len(candidates_named(turn.answers, turn.candidates))
        places = np.arange(count - true + 1)
        is_first = true / (count - places)  # If no earlier place has held a true answer.
        none_before = np.cumprod([1, *(1 - is_first[:-1])])
        rows.append((none_before * is_first) @ _statistics(places + 1))
    return _measure(np.array(rows))


def _plain(text: str) -> list[str]:
    return words_of(normalize("NFC", text)) or text.split()


def _statistics(ranks: np.ndarray) -> Table:
    """[ranks, scores and a count]"""
    recalls = (ranks <= most for most in RECALLS.values())
    return np.column_stack([*recalls, 1 / ranks, ranks, np.ones(len(ranks))])


def _measure(statistics: Table) -> Measure:
    keys = (*RECALLS, "MRR", MEAN_RANK)
    return Measure(keys, statistics, lambda sums: sums[:, :-1] / sums[:, -1:])
