"""What a dataset is built from, checked before anything is written."""

import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from t2t_avsd import registry
from t2t_avsd.data.dialogue import Dialogue, Example, Frames, Stream
from t2t_avsd.data.dialogue_files import read_dialogues, refuse_empty_answers
from t2t_avsd.data.feature_files import FeatureFolder
from t2t_avsd.errors import UserError, unknown_name


@dataclass(frozen=True)
class Selection:
    """Which part of a folder to build, and what its user knows about the features."""

    splits: Sequence[str] = ()  # By default, all that are there.
    streams: Sequence[str] = ()  # Likewise. The first is the main one.
    optional_streams: Sequence[str] = ()  # Those that a video may lack.
    extractors: Mapping[str, str] = field(default_factory=dict)  # By stream.


@dataclass(frozen=True)
class Source:
    """Dialogues by split, and a way to get each video's frames."""

    splits: Mapping[str, Sequence[Dialogue]]
    streams: Sequence[Stream]  # The main one first.
    frames: Callable[[Stream, str], Frames]  # Given a video id.
    notes: Sequence[str] = ()  # For the build's report.
    stamp: str | None = None  # Quick to compute, and changes whenever any of the above may have.

    def example(self, dialogue: Dialogue) -> Example:
        frames = {stream.name: self.frames(stream, dialogue.video_id) for stream in self.streams}
        return Example(dialogue, frames)

    def select(self, selection: Selection) -> Source:
        """The chosen splits and streams, with no placeholder left as a training target."""
        streams = {stream.name: stream for stream in self.streams}
        _check_names("split", selection.splits, list(self.splits))
        _check_names("stream", selection.streams, list(streams))
        splits = {
            name: dialogues if name == "test" else [_answered_as_targets(d) for d in dialogues]
            for name, dialogues in self.splits.items()
            if name in (selection.splits or self.splits)
        }
        for name, dialogues in splits.items():  # A problem in Python has read no file.
            refuse_empty_answers(dialogues, f"The {name} split")
        chosen = [streams[name] for name in dict.fromkeys(selection.streams or streams)]
        return replace(self, splits=splits, streams=chosen)


def read_folder(
    root: Path, files: Mapping[str, Sequence[str]], main_stream: str, selection: Selection
) -> Source:
    """The dialogue files and features in `root`, or one error that lists all that is wrong.

    `files` gives each split's possible file names, of which the first that exists is read.
    `main_stream` is what to ask for when the folder has no features at all.
    """
    _check_names("split", selection.splits, list(files))
    splits, notes, absent, faults = {}, [], [], []
    for split in filter((selection.splits or files).__contains__, files):
        found = [root / name for name in files[split] if (root / name).exists()]
        if not found:
            named, more = " or ".join(files[split][:3]), ", or the like" * bool(files[split][3:])
            absent.append(f"No {split} split: {root} has no {named}{more}.")
            continue
        unused = "".join(f", not {path.name}" for path in found[1:])
        notes.append(f"The {split} split is {found[0].name}{unused}.")
        try:
            splits[split] = read_dialogues(found[0])
        except UserError as error:
            faults.append(str(error))

    folder = FeatureFolder(root, selection.optional_streams)
    names = list(dict.fromkeys(selection.streams or folder.stream_names()))
    if not selection.streams and folder.optional.issuperset(names):
        names = list(dict.fromkeys([main_stream, *names]))
    _check_names("stream", [*selection.optional_streams, *selection.extractors], names)
    videos_by_split = [list(dict.fromkeys(d.video_id for d in each)) for each in splits.values()]
    videos = list(itertools.chain(*videos_by_split))
    streams = [_stream(folder, name, videos, selection.extractors.get(name)) for name in names]
    for stream, split_videos in itertools.product(streams, videos_by_split or [[]]):
        faults += folder.faults(stream, split_videos)
    if faults or not splits or (absent and selection.splits):
        lines = [
            f"Cannot build from {root}.",
            *absent,
            *dict.fromkeys(faults),
            folder.layout(names),
        ]
        raise UserError("\n".join([*lines, "To build a part, give --splits or --streams."]))

    stamp = hashlib.sha256(repr((splits, streams)).encode())
    for path in filter(None, (folder.path(name, video) for name in names for video in videos)):
        status = path.stat()
        stamp.update(repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return Source(splits, streams, folder.load, [*notes, *absent], stamp.hexdigest())


def _stream(folder: FeatureFolder, name: str, videos: list[str], extractor: str | None) -> Stream:
    stream = folder.describe(name, videos, extractor)
    return with_extractor(stream, extractor) if extractor else stream


def with_extractor(stream: Stream, extractor: str) -> Stream:
    """The stream, as made by the extractor that its user names."""
    # A pretrained encoder's class knows no width until it has loaded its model.
    named = registry.extractors[extractor.partition(":")[0]]
    if stream.width and getattr(named, "width", stream.width) != stream.width:
        raise UserError(
            f"The {stream.name} features are {stream.width} wide, "
            f"but {extractor}'s are {named.width}."
        )
    return replace(stream, rate=stream.rate or getattr(named, "rate", None), extractor=extractor)


def _answered_as_targets(dialogue: Dialogue) -> Dialogue:
    if all(turn.answers for turn in dialogue.turns) and any(t.is_target for t in dialogue.turns):
        return dialogue
    turns = (replace(turn, is_target=bool(turn.answers)) for turn in dialogue.turns)
    return replace(dialogue, turns=tuple(turns))


def _check_names(kind: str, names: Sequence[str], valid: Sequence[str]) -> None:
    for name in names:
        if name not in valid:
            raise unknown_name(kind, name, valid)
