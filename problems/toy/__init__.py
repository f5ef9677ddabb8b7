"""A generated problem with known right answers: coloured shapes that come and go."""

from t2t_avsd.problems.toy.clips import Clip, Segment, clip
from t2t_avsd.problems.toy.dialogues import CHANCE, dialogue, question_kind
from t2t_avsd.problems.toy.toy import Toy, ToyHard, video_ids

__all__ = [
    "CHANCE",
    "Clip",
    "Segment",
    "Toy",
    "ToyHard",
    "clip",
    "dialogue",
    "question_kind",
    "video_ids",
]
