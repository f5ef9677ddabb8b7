"""The times that an answer rests on: where its question's words looked."""

import numpy as np
import numpy.typing as npt

from t2t_avsd.data.dialogue import Span, Stream
from t2t_avsd.errors import UserError

SHARE = 0.95  # Of all the attention, which the spans hold.
_GAP = 0.02  # Of the video. Spans that are no further apart become one.


def evidence_spans(attention: npt.NDArray[np.float32], rate: float) -> list[Span]:
    """From `attention` [question tokens, frames], at `rate` frames a second. Strongest first."""
    # A word that looks everywhere says little, so each counts by its divergence from that.
    focus = np.sum(attention * np.log(attention * attention.shape[1] + 1e-9), 1, dtype=np.float64)
    weights = (focus**2 + 1e-6) @ attention
    if not weights.any():
        return []
    descending = np.sort(weights)[::-1]
    least = descending[np.searchsorted(descending.cumsum(), SHARE * weights.sum())]
    frames = np.flatnonzero(weights >= least)
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1 + _GAP * len(weights)) + 1)
    runs.sort(key=lambda run: -weights[run].sum())
    return [(round(int(run[0]) / rate, 3), round(int(run[-1] + 1) / rate, 3)) for run in runs]


def check_attends(attends_to_frames: bool) -> None:
    if not attends_to_frames:
        raise UserError("This model does not attend over frames, so it has no evidence to give.")


def known_rate(stream: Stream) -> float:
    if not stream.rate:
        raise UserError(
            f"Evidence is in seconds, and nothing says how many rows of {stream.name} make one. "
            "Name what made the features with --extractor."
        )
    return stream.rate
