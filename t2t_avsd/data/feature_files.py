"""Finds and checks frame features: one `.npy` of [frames, width] for each video and stream."""

import contextlib
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from t2t_avsd import formats
from t2t_avsd.data.dialogue import Frames, Stream
from t2t_avsd.data.dialogue_files import check_video_id
from t2t_avsd.data.limits import MAX_FRAMES, MAX_WIDTH
from t2t_avsd.errors import UserError

DESCRIPTION_FILE = "stream.json"
DESCRIPTION_FORMAT = 1
SILENT_VIDEOS_LACK = ("vggish",)

# The DSTC7 baseline keeps the streams' folders one level down.
_PARENTS = ("", "charades_features")
# The DSTC10 baseline keeps both I3D streams in one folder, and tells them apart by suffix.
_SHARED_FOLDERS = {"i3d_rgb": ("video_feats", "_rgb"), "i3d_flow": ("video_feats", "_flow")}
_TEST_TWIN = "_testset"
_MANY_VIDEOS = 100
_WIDTH_VOTES = 9

Copy = Callable[[Frames], Frames]


def read_stream_description(folder: Path) -> Stream | None:
    """What a stream's folder says of itself. Downloaded features say nothing."""
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        return None
    with formats.reading(path, DESCRIPTION_FORMAT) as fields:
        match fields:
            case {
                "extractor": str() | None as extractor,
                "rate": int() | float() | None as rate,
                "width": int(width),
            }:
                return Stream(folder.name.removesuffix(_TEST_TWIN), width, rate, extractor)
        raise ValueError("it should give an extractor, a rate and a width")


def write_stream_description(folder: Path, stream: Stream) -> None:
    fields = {"extractor": stream.extractor, "rate": stream.rate, "width": stream.width}
    formats.write(folder / DESCRIPTION_FILE, DESCRIPTION_FORMAT, fields)


def load_frames(
    path: Path, width: int | None = None, *, may_be_empty: bool = False, copy: Copy = np.array
) -> Frames:
    """One feature file of any real dtype, as finite float32 [frames, width].

    The file is mapped, and `copy` takes it into memory, since a mapping holds its file open.
    """
    return _finite(_mapped(path, width, may_be_empty), str(path), copy)


def load_stream_file(path: Path, stream: Stream, may_be_empty: bool) -> Frames:
    """One file for a model that reads `stream`, unless its folder says that it is another's."""
    _check_accepted(stream, path.parent, read_stream_description(path.parent))
    return load_frames(path, stream.width, may_be_empty=may_be_empty)


def checked_frames(
    array: np.ndarray, name: str, width: int | None, may_be_empty: bool = False
) -> Frames:
    """An array of any real dtype, as finite float32 [frames, width]. Errors call it `name`."""
    return _finite(_well_shaped(array, name, width, may_be_empty), name)


def _finite(array: np.ndarray, name: str, copy: Copy = np.asarray) -> Frames:
    with np.errstate(over="ignore"):  # What overflows is reported below.
        frames = copy(np.asarray(array, np.float32, order="C"))
    finite = np.isfinite(frames).all(axis=1)
    if not finite.all():
        raise UserError(f"{name} holds NaN or infinity, first in row {finite.argmin()}.")
    return frames


def _mapped(path: Path, width: int | None, may_be_empty: bool) -> np.ndarray:
    """Checks all but the values, without reading them. Pickles are never loaded."""
    try:
        array = np.lib.format.open_memmap(str(path), mode="r")  # A Path is slowly resolved.
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:  # NumPy lets its header parser's own errors through.
        raise UserError(
            f"{path} is empty, cut short, pickled or not from numpy.save ({error})."
        ) from None
    return _well_shaped(array, str(path), width, may_be_empty)


def _well_shaped(array: np.ndarray, name: str, width: int | None, may_be_empty: bool) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} holds {array.dtype}, not real numbers.")
    if may_be_empty and not array.size:
        return np.zeros((0, width or 0), np.float32)
    if array.ndim != 2 or not array.size or width not in (None, array.shape[1]):
        expected = f"[frames, {width or 'width'}], with at least one frame"
        raise UserError(f"{name} has shape {list(array.shape)}. Expected {expected}.")
    if len(array) > MAX_FRAMES or array.shape[1] > MAX_WIDTH:
        raise UserError(
            f"{name} has shape {list(array.shape)}. "
            f"The limits are {MAX_FRAMES} frames and a width of {MAX_WIDTH}."
        )
    return array


def _check_accepted(stream: Stream, folder: Path, described: Stream | None) -> None:
    if described and not stream.accepts(described):
        advice = "" if stream.extractor else " If they are the same, say so with --extractor."
        raise UserError(f"{folder} holds {described}, where {stream} is needed.{advice}")


@dataclass(frozen=True)
class _Place:
    """A folder in which a stream's files are `<video id><suffix>.npy`."""

    folder: Path
    suffix: str
    description: Stream | None


class FeatureFolder:
    """The folder that holds each stream's folder, in any of the baselines' layouts.

    A video may lack a stream that is `optional`, as a silent one lacks audio: it then has no rows.
    """

    def __init__(self, root: Path, optional: Iterable[str] = ()) -> None:
        self.root = root
        self.optional = {*SILENT_VIDEOS_LACK, *optional}
        self._places_of: dict[str, list[_Place]] = {}

    def load(self, stream: Stream, video_id: str, copy: Copy = np.array) -> Frames:
        self._check_extractor(stream)
        path = self.path(stream.name, video_id)
        if path is None:
            self.require([stream], [video_id])
            return np.zeros((0, stream.width), np.float32)
        try:
            is_optional = stream.name in self.optional
            return load_frames(path, stream.width, may_be_empty=is_optional, copy=copy)
        except UserError as error:
            raise UserError(f"Video {video_id}: {error}") from None

    def require(self, streams: Sequence[Stream], video_ids: Iterable[str]) -> None:
        """Raises one error for all the files that are missing or malformed. Reads headers only."""
        videos = list(dict.fromkeys(video_ids))
        for stream in streams:
            self._check_extractor(stream)
        if faults := [fault for stream in streams for fault in self.faults(stream, videos)]:
            raise UserError("\n".join([*faults, self.layout([stream.name for stream in streams])]))

    def faults(self, stream: Stream, video_ids: Sequence[str]) -> list[str]:
        """A line for each malformed file, and one that names every video with no file."""
        if not self._places(stream.name):
            return [f"{self.root} has no folder of {stream.name} features."]
        is_optional = stream.name in self.optional
        faults, missing = [], []
        for video_id in video_ids:
            if path := self.path(stream.name, video_id):
                try:
                    _mapped(path, stream.width or None, is_optional)
                except UserError as error:
                    faults.append(f"Video {video_id}: {error}")
            else:
                missing.append(video_id)
        # When many videos all lack a stream, its folder for them was never unpacked.
        if missing and (not is_optional or len(missing) == len(video_ids) >= _MANY_VIDEOS):
            faults.append(
                f"{self.root} has no {stream.name} features for {len(missing)} of "
                f"{len(video_ids)} videos: {', '.join(missing)}."
            )
        return faults

    def layout(self, names: Sequence[str]) -> str:
        """Where the named streams' files are expected, for an error message."""
        lines = [f"Expected arrays of [frames, width] in {self.root} or its {_PARENTS[1]}/:"]
        for name in names:
            forms = (f"{folder}[{_TEST_TWIN}]/<id>{end}.npy" for folder, end in _namings(name))
            lines.append(f"  {' or '.join(forms)}")
        return "\n".join(lines)

    def path(self, name: str, video_id: str) -> Path | None:
        check_video_id(video_id, str(self.root))
        # "é" is one character or two, and macOS names files with two.
        spellings = dict.fromkeys(
            [video_id, *(normalize(form, video_id) for form in ("NFC", "NFD"))]
        )
        paths = (p.folder / f"{s}{p.suffix}.npy" for s in spellings for p in self._places(name))
        return next(filter(os.path.lexists, paths), None)

    def has_frames(self, stream: Stream, video_id: str) -> bool:
        path = self.path(stream.name, video_id)
        return bool(path and len(_mapped(path, stream.width, may_be_empty=True)))

    def stream_names(self) -> list[str]:
        """Every stream that has feature files here: I3D first, optional ones last."""
        folders = {
            folder.name.removesuffix(_TEST_TWIN)
            for parent in _PARENTS
            for folder in (self.root / parent).glob("[!.]*")
        } - {folder for folder, _ in _SHARED_FOLDERS.values()}
        names = dict.fromkeys([*_SHARED_FOLDERS, *sorted(folders)])
        found = [name for name in names if self._places(name)]
        return sorted(found, key=lambda name: name in self.optional)

    def describe(self, name: str, video_ids: Sequence[str], extractor: str | None = None) -> Stream:
        """A stream as its folder describes it, or else as its first files show it.

        The width is 0 if no file can be read, and `faults` then says why.
        """
        described = next((p.description for p in self._places(name) if p.description), None)
        stream = described or Stream(name, self._commonest_width(name, video_ids))
        stream = replace(stream, name=name, extractor=extractor or stream.extractor)
        self._check_extractor(stream)
        return stream

    def _commonest_width(self, name: str, video_ids: Sequence[str]) -> int:
        """Several files vote, so that an odd first one is not taken for the rule."""
        widths = []
        for path in filter(None, (self.path(name, video_id) for video_id in video_ids)):
            with contextlib.suppress(UserError):
                widths.append(_mapped(path, None, may_be_empty=False).shape[1])
            if len(widths) == _WIDTH_VOTES:
                break
        return statistics.mode(widths or [0])

    def _check_extractor(self, stream: Stream) -> None:
        for place in self._places(stream.name):
            _check_accepted(stream, place.folder, place.description)

    def _places(self, name: str) -> list[_Place]:
        # Only a hit is remembered, since a folder may be filled while a program runs.
        if not self._places_of.get(name):
            candidates = (
                (self.root / parent / f"{folder}{twin}", suffix)
                for parent in _PARENTS
                for folder, suffix in _namings(name)
                for twin in ("", _TEST_TWIN)
            )
            self._places_of[name] = [
                _Place(folder, suffix, read_stream_description(folder))
                for folder, suffix in candidates
                if any(folder.glob(f"*{suffix}.npy"))
            ]
        return self._places_of[name]


def _namings(name: str) -> list[tuple[str, str]]:
    """Each folder name that a stream goes by, with its files' suffix there."""
    return [(name, ""), *([_SHARED_FOLDERS[name]] if name in _SHARED_FOLDERS else [])]
