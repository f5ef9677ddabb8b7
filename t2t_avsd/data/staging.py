"""Builds a dataset out of sight, and then moves it in among whatever else its folder holds."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from t2t_avsd.data import records
from t2t_avsd.errors import UserError

_WHOLE_FILES = (
    records.METADATA_FILE,
    records.WORD_COUNTS_FILE,
    "dataset_info.json",
    "features.json",
)
_SPLIT_FILES = (records.DIALOGUES_FILE, records.TOKEN_COUNTS_FILE, records.OFFSETS_FILE)


def dataset_files(folder: Path, name: str) -> list[Path]:
    """Those that a build of the dataset `name` wrote, even if it is now damaged."""
    shard = re.compile(rf"{re.escape(name)}-(.+)\.tfrecord-\d+-of-\d+")
    shards = [match for path in folder.glob("*") if (match := shard.fullmatch(path.name))]
    splits = {match[1] for match in shards}
    names = [
        *_WHOLE_FILES,
        *(pattern.format(split=split) for pattern in _SPLIT_FILES for split in splits),
        *(match[0] for match in shards),  # Last, since they tell which the others are.
    ]
    return [folder / each for each in names if (folder / each).exists()]


@contextlib.contextmanager
def staging_for(folder: Path, name: str) -> Iterator[Path]:
    """An empty data_dir on the disk that `folder` is on, which a link may make another."""
    nearest = next(filter(os.path.lexists, [folder, *folder.parents]))
    if not nearest.is_dir():
        raise UserError(f"Cannot build in {nearest}: it is not a folder, nor a link to one.")
    staging = nearest / f".{name}.incomplete"
    shutil.rmtree(staging, ignore_errors=True)  # What a killed build left.
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def move_in(built: Path, folder: Path, name: str) -> None:
    """The metadata goes first and comes last, so a mix of two datasets is never read as one."""
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        built.rename(folder)
        return
    for path in dataset_files(folder, name):
        path.unlink()
    for path in sorted(built.iterdir(), key=lambda path: path.name == records.METADATA_FILE):
        path.replace(folder / path.name)
