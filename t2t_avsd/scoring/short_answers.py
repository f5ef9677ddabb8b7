"""Accuracy on answers of a word or two, such as MSVD-QA's and MSRVTT-QA's."""

import functools
import re
from collections.abc import Sequence
from unicodedata import normalize

from t2t_avsd.scoring.measure import Measure, mean_measure

ACCURACY = "Accuracy"
_FIRST_WORDS = 3  # An answer that lists everything must not be right about everything.


def is_right(answer: str, reference: str) -> bool:
    """Whether the reference starts within the answer's first three words, by Porter stems."""
    said, wanted = _stems(answer), _stems(reference)
    starts = range(_FIRST_WORDS if wanted else 0)
    return any(said[start : start + len(wanted)] == wanted for start in starts)


def accuracy_measure(answers: Sequence[str], references: Sequence[Sequence[str]]) -> Measure:
    pairs = zip(answers, references, strict=True)
    return mean_measure(ACCURACY, [[any(is_right(a, r) for r in own)] for a, own in pairs])


def are_short(references: Sequence[Sequence[str]]) -> bool:
    """Whether accuracy says more about these than an overlap of n-grams would."""
    return sum(len(_words(own[0])) <= 2 for own in references) >= 0.9 * len(references)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", normalize("NFC", text).lower())


@functools.lru_cache(2**14)
def _stems(text: str) -> tuple[str, ...]:
    from nltk.stem import PorterStemmer  # Slow to import, and the other metrics do without it.

    return tuple(map(PorterStemmer().stem, _words(text)))
