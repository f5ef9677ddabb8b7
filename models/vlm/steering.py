"""Steers the reader past two habits: making up a name, and declining to look.

It only ever bars tokens at an answer's start. What takes their place is the reader's own choice.
"""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np
import regex

from t2t_avsd.models.vlm.tokenizer import Tokenizer

# The reader says these of things that are in plain view, and then of all that follows.
_EVASION = regex.compile(
    r"The (?:video|clip|text|description|image|question|information)(?: \w+){0,2} "
    r"(?:does not|doesn't) (?:\w+ly )?(?:specify|mention|provide|say|state|indicate|give|describe)"
    r"|It(?:'s| is) (?:unclear|not (?:specified|mentioned|clear|possible))"
    r"|There is no (?:mention|information)"
    r"|I(?: cannot| can't| am unable|'m sorry|'m unable|'m not able)"
)
_SURE = 0.6  # Above this probability a name has been read on the screen, and not made up.
_NO_NAME = {"a", "an", "the", "no", "nobody", "there", "he", "she", "it", "they", "one", "two"}


def evades(text: str) -> Literal["yes", "no", "not yet"]:
    found = _EVASION.match(text, partial=True)
    return "no" if not found else "not yet" if found.partial else "yes"


class Openings:
    """Each is a list of masks, [vocabulary], of the tokens that may come at the first steps."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self._tokenizer, self._tokens = tokenizer, np.arange(size)

    def for_who(self, log_probs: np.ndarray) -> list[np.ndarray]:
        """Where the first token would start a made-up name, the answer is "A man in a suit"."""
        first = self._tokenizer.decode([int(log_probs.argmax())]).strip().lower()
        if first in _NO_NAME or np.exp(log_probs.max()) >= _SURE:
            return []
        article = [self._tokens == token for token in self._tokenizer.encode(" A")]
        return [*article, self._starts_common_word]

    def other_than(self, first_tokens: Sequence[int]) -> list[np.ndarray]:
        return [~np.isin(self._tokens, first_tokens)]

    @functools.cached_property
    def _starts_common_word(self) -> np.ndarray:
        texts = (self._tokenizer.decode([token]) for token in self._tokens.tolist())
        return np.array([bool(regex.match(" [a-z]", text)) for text in texts])
