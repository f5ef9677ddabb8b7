"""Stills from a clip, evenly spaced, to lay under a time axis."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from t2t_avsd import registry
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue
from t2t_avsd.data.problem import Sample
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.text.tokenizer import tokenize
from t2t_avsd.video.decoding import open_clip

_STRIP_ASPECT = 11  # The strip is about this many times as wide as it is high.
_STILL_HEIGHT = 180


@dataclass(frozen=True)
class FilmStrip:
    stills: list[Picture]  # Each shows the middle of its share of the time.
    seconds: float

    @classmethod
    def of_pictures(cls, pictures: Iterable[Picture], rate: float) -> FilmStrip:
        listed = list(pictures)
        height, width, _ = listed[0].shape
        count = _still_count(width / height)
        middles = ((np.arange(count) + 0.5) / count * len(listed)).astype(int)
        return cls([listed[middle] for middle in middles], len(listed) / rate)

    @classmethod
    def of_file(cls, path: Path) -> FilmStrip:
        try:
            with open_clip(path) as clip:
                aspect = float(np.clip(clip.aspect, 1 / 4, 4))
                count = _still_count(aspect)
                middles = [(each + 0.5) / count * clip.picture_seconds for each in range(count)]
                size = _STILL_HEIGHT, round(_STILL_HEIGHT * aspect)
                return cls(clip.pictures_at(middles, size), clip.picture_seconds)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None


def samples_in(dataset: Dataset) -> list[tuple[Dialogue, Sample]]:
    """The held-out dialogues whose clips the problem offers. A sample is known by its questions."""
    if dataset.problem not in registry.problems.names():
        return []
    samples = {_words(s.questions): s for s in registry.problems[dataset.problem].samples()}
    splits = [split for split in dataset.splits if split != "train" and samples]
    dialogues = [dialogue for split in splits for dialogue in dataset.dialogues(split)]
    asked = [_words(turn.question for turn in dialogue.turns) for dialogue in dialogues]
    return [(dialogues[asked.index(key)], s) for key, s in samples.items() if asked.count(key) == 1]


def _words(questions: Iterable[str]) -> tuple[str, ...]:
    return tuple(tokenize(" ".join(questions)))


def _still_count(aspect: float) -> int:
    return max(round(_STRIP_ASPECT / aspect), 1)
