"""Finds true history that was left in a file of answers, where it would score as perfect.

A system can get every one of a few stock answers right, but never whole dialogues of free text.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_FREE_TEXT_WORDS = 50  # Different ones. Two of AVSD's dialogues have more, and the toy sets fewer.


class Pair(NamedTuple):
    reference: str
    is_copy: bool  # Whether the answer is the same, word for word.


def copied_history(dialogues: Sequence[Sequence[Pair]]) -> list[int]:
    """The dialogues in which only the last answer is the system's, unless chance explains them."""
    histories = {number: turns[:-1] for number, turns in enumerate(dialogues) if turns[1:]}
    whole = [n for n, history in histories.items() if all(turn.is_copy for turn in history)]
    found = [number for number in whole if not dialogues[number][-1].is_copy]
    # A nearly perfect system errs in earlier turns too, and gets most last ones right.
    is_nearly_perfect = len(whole) < len(histories) and len(found) <= len(whole) / 2
    copies = [turn.reference for number in found for turn in histories[number]]
    return found if not is_nearly_perfect and _is_free_text(copies, dialogues) else []


def doubtful_copies(dialogues: Sequence[Sequence[Pair]]) -> int:
    """How many answers are copies, if that is not all, and far more than a system would match."""
    copies = [turn.reference for turns in dialogues for turn in turns if turn.is_copy]
    is_many = 0.1 < len(copies) / sum(map(len, dialogues)) < 1
    return len(copies) if is_many and _is_free_text(copies, dialogues) else 0


def _is_free_text(texts: Sequence[str], dialogues: Sequence[Sequence[Pair]]) -> bool:
    uses = Counter(turn.reference for turns in dialogues for turn in turns)
    said_once = [text for text in texts if uses[text] == 1]
    words = {word for text in said_once for word in text.split()}
    return len(said_once) >= len(texts) / 2 and len(words) >= _FREE_TEXT_WORDS
