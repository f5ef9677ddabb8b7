"""What an assistant says, and what that rests on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from t2t_avsd.data.dialogue import Span


class Usage(NamedTuple):
    """The tokens that an answer took."""

    read: int
    written: int
    cached: int = 0  # Of those read, the ones that an earlier answer had already paid for.


@dataclass(frozen=True)
class Answer:
    """A model's own subclass gives whatever it has. The rest stays None, and is never invented."""

    tokens: str  # As the model wrote it, and as a history holds it: "no , he doesn 't ."
    score: float | None  # A reader on another server gives none.
    unknown_words: tuple[str, ...] = ()  # Those of the question that the model has never met.
    frame_times: tuple[float, ...] = ()  # In seconds, for a model that looks at only a few frames.
    notes: tuple[str, ...] = ()  # Anything else that the user should be told.
    is_cut: bool = False  # It reached the longest length, and not its own end.

    @property
    def text(self) -> str:
        """As a person would write it: "No, he doesn't."."""
        return self.tokens

    @property
    def question_tokens(self) -> list[str]:
        """The last one is `<eos>`, which stands for the whole question."""
        return []

    @property
    def frame_attention(self) -> npt.NDArray[np.float32] | None:
        """[question tokens, frames]"""
        return None

    @property
    def evidence(self) -> list[Span] | None:
        """The times that it rests on, strongest first, each a start and an end in seconds."""
        return None

    @property
    def usage(self) -> Usage | None:
        return None

    @property
    def warnings(self) -> list[str]:
        """Sentences for an interface to show beside the answer."""
        unknown = [not_known(self.unknown_words)] if self.unknown_words else []
        return [*unknown, *self.notes]

    def __str__(self) -> str:
        return self.text


class Likelihood(NamedTuple):
    """Of an answer that a model is given, up to and with its end."""

    loss: float  # The negative log-probability.
    tokens: int


class Choice(NamedTuple):
    answer: Answer  # The likeliest candidate.
    ranking: tuple[int, ...]
    likelihoods: Sequence[Likelihood]  # In the candidates' own order.


def ranking_of(candidates: Sequence[str], likelihoods: Sequence[Likelihood]) -> tuple[int, ...]:
    """Their numbers, likeliest first. Equals go by their text, since a place may be a hint."""
    numbers = range(len(candidates))
    return tuple(sorted(numbers, key=lambda n: (likelihoods[n].loss, candidates[n])))


def not_known(words: tuple[str, ...]) -> str:
    these = "this word" if len(words) == 1 else "these words"
    return f"The model does not know {these}: {', '.join(words)}."


def unknown_words_note(count: int, total: int) -> str:
    """For a file, which is answered whole."""
    return f"{count:,} of {total:,} questions have words that the model does not know."
