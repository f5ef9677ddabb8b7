"""A trained model's features, from whatever a user has: a clip, a file, an array or a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from t2t_avsd import extractors
from t2t_avsd.asking.assistant import NamedVideo, Progress, StreamSource, VideoSource
from t2t_avsd.data.dialogue import Frames, Stream
from t2t_avsd.data.feature_files import SILENT_VIDEOS_LACK, checked_frames, load_stream_file
from t2t_avsd.errors import UserError, naming
from t2t_avsd.paths import user_path

if TYPE_CHECKING:
    from t2t_avsd.video.limits import Limits


class FeatureReader:
    def __init__(self, streams: Sequence[Stream], weights_dir: Path | None) -> None:
        self._streams, self._weights_dir = streams, weights_dir
        self.extractors: dict[str, extractors.Extractor] = {}  # By stream, once they are loaded.

    def __call__(
        self, video: VideoSource, progress: Progress | None = None, limits: Limits | None = None
    ) -> dict[str, Frames]:
        """Each stream's checked features. A clip goes through the model's own extractors."""
        sources, features = self._sources(video), dict[str, Frames]()

        def report(fraction: float) -> None:
            if progress:
                progress((len(features) + fraction) / len(self._streams))

        for stream in self._streams:
            features[stream.name] = self._read(stream, sources[stream.name], report, limits)
        return features

    def extractor(self, stream: Stream) -> extractors.Extractor:
        if stream.extractor is None:
            is_first = stream == self._streams[0]
            how = "--extractor, as you export or ask" if is_first else "datagen's --extractors"
            raise UserError(
                f"Nothing says which extractor made this model's {stream.name} features, so it "
                f"takes features and not clips. Name it with {how}."
            )
        if stream.name not in self.extractors:
            self.extractors[stream.name] = extractors.create(stream.extractor, self._weights_dir)
        return self.extractors[stream.name]

    def _sources(self, video: VideoSource) -> Mapping[str, StreamSource]:
        names = [stream.name for stream in self._streams]
        if isinstance(video, NamedVideo):
            return {stream.name: self._saved_or_clip(stream, video) for stream in self._streams}
        if isinstance(video, Mapping):
            if missing := [name for name in names if name not in video]:
                raise UserError(f"The model also reads {', '.join(missing)}.")
            return video
        if names[1:] and not _is_clip(video):
            raise UserError(
                f"The model reads {', '.join(names)}: give a clip, or features for each by name."
            )
        return dict.fromkeys(names, video)

    def _saved_or_clip(self, stream: Stream, video: NamedVideo) -> StreamSource:
        from t2t_avsd.video.stream_folder import saved_features

        if video.features_dir:
            if not video.features_dir.is_dir():
                raise UserError(f"{video.features_dir} is not a folder.")
            if path := saved_features(video.features_dir, stream.name, video.name, video.clip):
                return path
            if not (video.clip and stream.extractor) and stream != self._streams[0]:
                if stream.name not in (*SILENT_VIDEOS_LACK, *video.may_lack):
                    raise UserError(
                        f"{video.features_dir} has no {stream.name} features for {video.name}."
                    )
                return np.zeros((0, stream.width), np.float32)
        if video.clip:
            return video.clip
        assert video.features_dir
        raise UserError(f"{video.features_dir} has no {stream.name} features for {video.name}.")

    def _read(
        self, stream: Stream, source: StreamSource, progress: Progress, limits: Limits | None
    ) -> Frames:
        optional = stream != self._streams[0]
        if isinstance(source, np.ndarray):
            return checked_frames(source, f"The {stream.name} array", stream.width, optional)
        path = user_path(source)
        if not _is_clip(path):
            return load_stream_file(path, stream, optional)
        from t2t_avsd.video.extraction import DEFAULT_LIMITS, extract_features

        extractor = self.extractor(stream)
        with naming(path):
            return extract_features(path, extractor, progress, limits or DEFAULT_LIMITS)


def _is_clip(source: StreamSource) -> bool:
    return not isinstance(source, np.ndarray) and user_path(source).suffix.lower() != ".npy"
