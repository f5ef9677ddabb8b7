"""Fills one stream's folder, in the official layout: `<stream>/<video stem>.npy`."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import numpy as np
import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from t2t_avsd.data.dialogue import Frames, Stream
from t2t_avsd.data.dialogue_files import check_video_id
from t2t_avsd.data.feature_files import (
    FeatureFolder,
    read_stream_description,
    write_stream_description,
)
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Extractor
from t2t_avsd.files import replacing, write_atomically
from t2t_avsd.video.extraction import extract_features
from t2t_avsd.video.listing import video_id

_SOURCES = ".sources"  # For each feature file, a digest of the video that it came from.
_SAMPLE_BYTES = 1 << 16


@dataclass
class Outcome:
    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # Their features were there already.
    failed: dict[Path, str] = field(default_factory=dict)  # With the reason.


class StreamFolder:
    """A folder that holds one extractor's features and no others. No file is ever replaced."""

    def __init__(self, features_dir: Path, extractor: Extractor, name: str | None = None) -> None:
        name = name or extractor.stream_name
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise UserError(f"The stream {name!r} must be named with letters, digits and _ . -")
        self.path = features_dir / name
        self._extractor = extractor
        name = name.removesuffix("_testset")  # That folder is the same stream, for the test videos.
        self._stream = Stream(name, extractor.width, extractor.rate, extractor.name)
        self._check_owner()

    def fill(self, videos: Sequence[Path], show_progress: bool = False) -> Outcome:
        """Extracts every video that has no features yet, and goes on past a bad one."""
        outcome = Outcome()
        waiting: list[Path] = []
        for video in videos:
            try:
                (outcome.skipped if self._holds(video) else waiting).append(video)
            except UserError as error:
                outcome.failed[video] = str(error)

        layout = "{percentage:3.0f}%|{bar}| {n:.1f}/{total} videos [{elapsed}<{remaining}{postfix}]"
        hidden = not (show_progress and waiting)
        with (
            contextlib.nullcontext() if hidden else logging_redirect_tqdm(),
            tqdm.tqdm(total=len(waiting), bar_format=layout, disable=hidden, mininterval=1) as bar,
        ):
            for done, video in enumerate(waiting):

                def advance(fraction: float, done: int = done) -> None:
                    bar.update(done + fraction - bar.n)

                bar.set_postfix_str(printable(video.name), refresh=False)
                try:
                    self._add(video, advance)
                    outcome.written.append(video)
                except UserError as error:
                    outcome.failed[video] = str(error)
                    advance(1)
        return outcome

    def _holds(self, video: Path) -> bool:
        check_video_id(video.stem, "Rename the file")
        features, _ = self._files(video)
        if not os.path.lexists(features):
            return False
        _check_source(features, video)
        return True

    def _add(self, video: Path, progress: Callable[[float], None]) -> None:
        digest = _digest(video)
        frames = extract_features(video, self._extractor, progress)
        features, source = self._files(video)
        if not self._check_owner():
            write_stream_description(self.path, self._stream)
        if not self._holds(video):  # Another process may have been quicker.
            write_atomically(source, digest)
            _save(frames, features)

    def _files(self, video: Path) -> tuple[Path, Path]:
        """The features and their source's digest, under the spelling that they have already."""
        spellings = (video_id(video), normalize("NFD", video.stem), video.stem)
        saved = (each for each in spellings if os.path.lexists(self.path / f"{each}.npy"))
        stem = next(saved, spellings[0])
        return self.path / f"{stem}.npy", self.path / _SOURCES / stem

    def _check_owner(self) -> bool:
        """Refuses a stream that another extractor made. Says whether the folder is described."""
        # A writer describes the folder before it adds a file, so look in the opposite order.
        has_files = self.path.is_dir() and any(self.path.glob("*.npy"))
        described = owner = read_stream_description(self.path)
        if not described and not has_files:
            # Downloads keep a stream in other folders too, which are read as one with this.
            root = FeatureFolder(self.path.parent)
            if self._stream.name not in root.stream_names():
                return False
            owner = root.describe(self._stream.name, [])
        maker = owner.extractor if owner else None
        if maker != self._stream.extractor:
            raise UserError(
                f"{self.path.parent} already holds {self._stream.name} features from "
                f"{maker or 'an unknown extractor'}. To keep {self._stream.extractor}'s apart "
                "from them, choose another --features_dir or --stream."
            )
        return described is not None


def saved_features(features_dir: Path, stream: str, name: str, video: Path | None) -> Path | None:
    """The file that is saved under a video's name, unless it is known to be another video's."""
    features = FeatureFolder(features_dir).path(stream, name)
    if features and video:
        _check_source(features, video)
    return features


def _check_source(features: Path, video: Path) -> None:
    source = features.parent / _SOURCES / features.stem
    if source.is_file() and source.read_text() != _digest(video):
        raise UserError(
            f"{features} was made from another video of this name. "
            "Rename this video, or delete that file."
        )


def printable(text: str) -> str:
    """A file's name with no character that a terminal would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _digest(video: Path) -> str:
    """Tells videos apart by their size, start, middle and end, so that resuming reads little."""
    if video.is_fifo():
        raise UserError(
            "Features are saved under a video's name, so it must be a file, not a pipe."
        )
    if not video.is_file():
        raise UserError("There is no such video file.")
    try:
        with video.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.sha256(str(size).encode())
            for start in (0, size // 2, max(0, size - _SAMPLE_BYTES)):
                file.seek(start)
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError as error:
        raise UserError(f"The file cannot be read: {error.strerror}.") from error
    return digest.hexdigest()


def _save(frames: Frames, path: Path) -> None:
    with replacing(path) as file:
        np.save(file, frames)
