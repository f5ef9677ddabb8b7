"""A dialogue about a video: what every file is read into, and what one record holds."""

from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

Frames = npt.NDArray[np.float32]  # [time, width]
Span = tuple[float, float]  # start and end, in seconds


@dataclass(frozen=True)
class Turn:
    """A question and what is known of its answer. Text is as the file has it, not tokenised."""

    question: str
    answers: tuple[str, ...] = ()  # Empty where undisclosed, several in a multi-reference file.
    is_target: bool = True  # False for a turn that is only given as history.
    evidence: tuple[Span, ...] = ()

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
