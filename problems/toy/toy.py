"""The builders of `toy` and `toy_hard`."""

import functools
from collections.abc import Sequence
from pathlib import Path

from t2t_avsd import registry
from t2t_avsd.data.dialogue import Frames, Stream, Turn
from t2t_avsd.data.problem import Problem, Sample
from t2t_avsd.data.source import Source
from t2t_avsd.problems.toy import dialogues, hard_dialogues
from t2t_avsd.problems.toy.clips import TICK, clip
from t2t_avsd.text.tokenizer import detokenize

SIZES = {"train": 2000, "validation": 150, "test": 150}
STREAMS = ("appearance", "motion")  # Each is named after its extractor.
SAMPLES, SAMPLE_SIDE, SAMPLE_RATE = 3, 384, 24.0


def video_ids(split: str) -> list[str]:
    """An id is the seed of its clip and of its dialogue."""
    return [f"toy_{split}_{number:04}" for number in range(SIZES[split])]


def _follows(turns: Sequence[Turn]) -> dict[int, int]:
    """The turn that told the fact that a turn asks for, or that named the shape that "it" is."""
    follows = {}
    for number, turn in enumerate(turns):
        if hard_dialogues.question_kind(turn.question) == "follow_up":
            follows[number] = number - 1
        for telling, questions, *_ in dialogues.FACTS:
            if turn.question in questions:
                told = [each.question.startswith(telling.partition("{")[0]) for each in turns]
                follows[number] = told.index(True)
    return follows


@registry.register_problem
class Toy(Problem):
    """Drawn clips of coloured shapes, with known right answers. Needs no files."""

    dialogue = staticmethod(dialogues.dialogue)
    scope = "It knows only drawn shapes, and nothing of real video."

    def source(self, tmp_dir: Path | None) -> Source:
        extractors = {name: registry.extractors[name]() for name in STREAMS}

        @functools.lru_cache(maxsize=1)  # A video's streams are asked for one after another.
        def pictures(video_id: str, side: int, rate: float) -> list:
            return list(clip(video_id).pictures(side, rate))

        def frames(stream: Stream, video_id: str) -> Frames:
            extractor = extractors[stream.name]
            side, _ = extractor.picture_size
            return extractor.extract(pictures(video_id, side, extractor.picture_rate))

        return Source(
            splits={split: list(map(self.dialogue, video_ids(split))) for split in SIZES},
            streams=[Stream(name, e.width, e.rate, name) for name, e in extractors.items()],
            frames=frames,
        )

    @classmethod
    def samples(cls) -> list[Sample]:
        return [
            Sample(
                f"Shapes {number}",
                functools.partial(clip(video).pictures, SAMPLE_SIDE, SAMPLE_RATE),
                SAMPLE_RATE,
                [detokenize(turn.question) for turn in cls.dialogue(video).turns],
                _follows(cls.dialogue(video).turns),
                opens_at=clip(video).segments[0].span[0] + TICK,
            )
            for number, video in enumerate(video_ids("test")[:SAMPLES], 1)
        ]


@registry.register_problem
class ToyHard(Toy):
    """`toy`, with questions on order, on motion, and on what an earlier turn named."""

    dialogue = staticmethod(hard_dialogues.dialogue)
