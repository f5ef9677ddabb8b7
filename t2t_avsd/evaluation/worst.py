"""A model's worst answers, and stills of where it looked."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.image import imsave

from t2t_avsd.data.dialogue import Span
from t2t_avsd.errors import UserError
from t2t_avsd.evaluation.findings import Findings
from t2t_avsd.evaluation.trial import OWN, Reply
from t2t_avsd.video.decoding import open_clip

_ANSWERS, _STILLS, _STILL_HEIGHT = 10, 4, 144


class Still(NamedTuple):
    second: float
    jpeg: bytes


def worst_answers(findings: Findings, model: int) -> list[int]:
    """Their numbers in the exam, worst first. Among equals, those with a clip to show go first."""
    scores, videos = findings.answer_scores[model], findings.exam.videos
    finer = next(scores[key] for key in ("ROUGE_L", "MRR", "Accuracy") if key in scores)
    main = scores[findings.main_score]
    # Shuffled, or many equal scores would all be the first video's.
    wrong = np.random.default_rng(0).permutation(np.flatnonzero(finer < 1 - 1e-9)).tolist()
    return sorted(wrong, key=lambda row: (main[row], not videos[row].clip, finer[row]))[:_ANSWERS]


def stills_for(findings: Findings, model: int, number: int) -> list[Still]:
    clip = findings.exam.videos[number].clip
    times = _times(findings.trials[model].replies[OWN][number])
    try:
        return _stills(clip, times) if clip and times else []
    except UserError:  # A model that read saved features never opened it, and is scored anyway.
        return []


def _times(reply: Reply) -> Sequence[float]:
    """The frames that it read, or else some from across its evidence."""
    return reply.frame_times or (_across(sorted(reply.evidence)) if reply.evidence else ())


def _across(spans: Sequence[Span]) -> list[float]:
    """Evenly spaced over the spans, as if they were joined."""
    starts, ends = np.transpose(spans)
    reached = np.cumsum(ends - starts)
    along = (np.arange(_STILLS) + 0.5) / _STILLS * reached[-1]
    span = np.searchsorted(reached, along)
    return (ends[span] - (reached[span] - along)).tolist()


def _stills(path: Path, times: Sequence[float]) -> list[Still]:
    with open_clip(path) as clip:
        width = round(_STILL_HEIGHT * float(np.clip(clip.aspect, 1 / 4, 4)))
        pictures = clip.pictures_at(times, (_STILL_HEIGHT, width))
    stills = []
    for second, picture in zip(times, pictures, strict=True):
        imsave(jpeg := io.BytesIO(), picture, format="jpeg")
        stills.append(Still(second, jpeg.getvalue()))
    return stills
