"""What is kept of an open video: its index and its file, and never its pictures."""

import contextlib
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from t2t_avsd.asking.assistant import NamedVideo, Progress, Video, VideoSource
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.data.feature_files import load_frames, read_stream_description
from t2t_avsd.errors import UserError, naming
from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.extractors.index import Index
from t2t_avsd.files import stamp
from t2t_avsd.models.vlm.search_index import SearchIndex, unit
from t2t_avsd.paths import user_path
from t2t_avsd.video.decoding import Clip, open_clip, rereadable
from t2t_avsd.video.extraction import clip_features
from t2t_avsd.video.limits import Limits
from t2t_avsd.video.stream_folder import saved_features


@dataclass(frozen=True, eq=False)
class Footage(Video):
    key: str  # Names its pictures in the reader's caches, and is never another video's.
    index: SearchIndex
    path: Path
    stamp: tuple[int, int] | None
    clip: Clip

    def pictures_at(self, seconds: Sequence[float], size: tuple[int, int]) -> list[Picture]:
        if stamp(self.path) != self.stamp:
            raise UserError("The video's file has been changed or moved since it was opened.")
        return self.clip.pictures_at(seconds, size)


def open_footage(
    video: VideoSource, extractor: Index, progress: Progress | None, limits: Limits
) -> Footage:
    if not isinstance(video, NamedVideo):
        video = NamedVideo("", user_path(video))
    if video.clip is None:
        raise UserError("There is no such video file.")
    with contextlib.ExitStack() as held, naming(video.clip):
        path = held.enter_context(rereadable(video.clip)).absolute()
        clip, opened = held.enter_context(open_clip(path, limits)), stamp(path)
        rows = _saved_index(video, extractor)
        if rows is None:
            rows = clip_features(clip, extractor, progress)
        elif abs(len(rows) / extractor.rate - clip.picture_seconds) > 2 / extractor.rate:
            raise UserError(f"Its index in {video.features_dir} is of a video of another length.")
        index = SearchIndex(unit(rows), extractor.rate, clip.picture_seconds)
        size = rows.nbytes + clip.size
        footage = Footage(len(rows), size, uuid.uuid4().hex, index, path, opened, clip)
        weakref.finalize(footage, held.pop_all().close)  # The copy of a pipe lasts as long.
    return footage


def _saved_index(video: NamedVideo, extractor: Index) -> Frames | None:
    """From any stream that these weights made. A denser one is thinned to the index's rate."""
    if not video.features_dir:
        return None
    folders = sorted(path for path in video.features_dir.glob("*") if path.is_dir())
    streams = [
        stream
        for stream in filter(None, map(read_stream_description, folders))
        if stream.rate and (stream.extractor or "").partition(":")[2] == extractor.variant
    ]
    if not streams:
        raise UserError(
            f"{video.features_dir} holds no index from {extractor.variant}. "
            "Save one with t2t-avsd-features --extractor=index."
        )
    for stream in sorted(streams, key=lambda stream: stream.rate or 0):
        if path := saved_features(video.features_dir, stream.name, video.name, video.clip):
            rows, step = load_frames(path, extractor.width), (stream.rate or 0) / extractor.rate
            middles = np.arange(min(step / 2, len(rows) / 2), len(rows), step)
            return rows[middles.astype(int)]
    return None
