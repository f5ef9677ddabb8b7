"""A dialogue about a video: what every file is read into, and what one record holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

import numpy as np
import numpy.typing as npt

Frames = npt.NDArray[np.float32]  # [time, width]
Span = tuple[float, float]  # start and end, in seconds

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".gif"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".wmv", ".ogv"),
)


def id_of(clip: str) -> str:
    """A clip's name, less its folders and its suffix."""
    path = PureWindowsPath(clip)  # It takes either kind of slash.
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


@dataclass(frozen=True)
class Turn:
    """A question and what is known of its answer. Text is as the file has it, not tokenised."""

    question: str
    answers: tuple[str, ...] = ()  # Empty where undisclosed, several in a multi-reference file.
    is_target: bool = True  # False for a turn that is only given as history.
    evidence: tuple[Span, ...] = ()
    candidates: tuple[str, ...] = ()  # The answers to choose among, in a multiple-choice question.
    ranking: tuple[int, ...] = ()  # A system's order of them, best first, numbered from 0.

    @property
    def answer(self) -> str | None:
        """The answer to train on and to show to later turns."""
        return self.answers[0] if self.answers else None


@dataclass(frozen=True)
class Dialogue:
    video_id: str
    turns: tuple[Turn, ...]
    caption: str = ""
    summary: str = ""
    independent: bool = False  # If so, its turns share only their video, and have no history.
    clip: str = ""  # The video's path as its file gives it, where that is more than the id.

    @property
    def video(self) -> str:
        """What to look for in a folder of clips."""
        return self.clip or self.video_id

    def conversations(self) -> list[Dialogue]:
        """Itself, or one for each of its independent turns."""
        return [replace(self, turns=(turn,)) for turn in self.turns] if self.independent else [self]

    def histories(self) -> Iterator[tuple[str, ...]]:
        """What each turn comes after: question, answer... A turn with no answer is left out."""
        said: tuple[str, ...] = ()
        for turn in self.turns:
            yield said
            if turn.answer is not None and not self.independent:
                said += (turn.question, turn.answer)


@dataclass(frozen=True)
class Stream:
    """One kind of frame features."""

    name: str
    width: int
    rate: float | None = None  # Rows a second, where known.
    extractor: str | None = None  # What made the features, where known.

    def accepts(self, offered: Stream) -> bool:
        """Whether a model trained on this stream can read `offered`.

        Features that do not say what made them are taken at their owner's word.
        """
        return offered.width == self.width and offered.extractor in (None, self.extractor)

    def __str__(self) -> str:
        source = f"the extractor {self.extractor!r}" if self.extractor else "an unnamed extractor"
        return f"{self.name} ({self.width} wide, from {source})"


@dataclass(frozen=True)
class Example:
    """A dialogue with its video's features, by stream name. A missing stream has no rows."""

    dialogue: Dialogue
    frames: dict[str, Frames] = field(default_factory=dict)
