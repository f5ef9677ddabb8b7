"""From one video file to its frame features (section 3.1)."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from t2t_avsd.data.dialogue import Frames
from t2t_avsd.data.limits import MAX_FRAMES
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Extractor, Picture
from t2t_avsd.video.decoding import Clip, open_clip
from t2t_avsd.video.limits import DEFAULT_LIMITS, Limits

PICTURES_AHEAD = 32


def extract_features(
    video: Path,
    extractor: Extractor,
    progress: Callable[[float], None] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Frames:
    """A video's features, [time, width]. A bad or over-limit file raises `UserError`.

    `progress` is called on the caller's thread, with values that rise from 0 to 1. An exception
    that it raises stops the extraction.
    """
    seconds = min(limits.seconds, int(MAX_FRAMES / extractor.rate))  # No model reads more rows.
    with open_clip(Path(video), dataclasses.replace(limits, seconds=seconds)) as clip:
        return clip_features(clip, extractor, progress)


def clip_features(
    clip: Clip, extractor: Extractor, progress: Callable[[float], None] | None = None
) -> Frames:
    """The same, for a video that is already open."""
    report = progress or (lambda fraction: None)
    expected = clip.picture_seconds * extractor.picture_rate

    def reporting(pictures: Iterator[Picture]) -> Iterator[Picture]:
        for count, picture in enumerate(pictures):
            report(min(count / expected, 0.99) if expected > 0 else 0.0)
            yield picture

    decoded = clip.pictures(extractor.picture_rate, extractor.picture_size)
    with contextlib.closing(decoded), contextlib.closing(_read_ahead(decoded)) as pictures:
        frames = np.asarray(extractor.extract(reporting(pictures)), np.float32)
    if frames.shape[1:] != (extractor.width,):
        raise UserError(
            f"The extractor {extractor.name} gave features of shape {list(frames.shape)}, "
            f"not [time, {extractor.width}]."
        )
    if len(frames) == 0:
        raise UserError(f"The video is too short for the extractor {extractor.name}.")
    if not np.isfinite(frames).all():
        raise UserError(f"The extractor {extractor.name} gave values that are not finite.")
    report(1.0)
    return frames


def _read_ahead(pictures: Iterator[Picture]) -> Generator[Picture]:
    """Decodes on another thread while the network runs. Both release the GIL."""
    decoder = ThreadPoolExecutor(max_workers=1, thread_name_prefix="decoder")
    try:
        ahead = collections.deque(
            decoder.submit(next, pictures, None) for _ in range(PICTURES_AHEAD)
        )
        while (picture := ahead.popleft().result()) is not None:
            ahead.append(decoder.submit(next, pictures, None))
            yield picture
    finally:
        decoder.shutdown(cancel_futures=True)
