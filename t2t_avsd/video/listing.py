"""Which videos a user means, and which of them fall to this machine."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from t2t_avsd.data.dialogue import VIDEO_SUFFIXES
from t2t_avsd.errors import UserError


def find_videos(paths: Iterable[Path]) -> list[Path]:
    """The named files, of any suffix, and the videos at any depth in the named folders.

    No two share a stem.
    """
    by_stem: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        videos = sorted(videos_under(path)) if path.is_dir() else [path]
        if not videos:
            raise UserError(f"{path} has no videos: no file ends in {' '.join(VIDEO_SUFFIXES)}.")
        for video in videos:
            # Some file systems ignore case, and features are copied between machines.
            first = by_stem.setdefault(video_id(video).casefold(), video)
            if video_id(first) != video_id(video) or not _is_same_file(first, video):
                raise UserError(
                    f"{first} and {video} would both be saved as {video_id(video)}.npy. Rename one."
                )
    return list(by_stem.values())


def video_id(video: Path) -> str:
    """The file's stem, with an accented letter as one character. macOS may spell it as two."""
    return normalize("NFC", video.stem)


def _is_same_file(first: Path, second: Path) -> bool:
    return first == second or (first.exists() and second.exists() and first.samefile(second))


def videos_under(folder: Path) -> Iterator[Path]:
    """Leaves out hidden entries, such as the `._clip.mp4` that macOS puts beside `clip.mp4`."""
    for entry in folder.iterdir():
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            is_loop = any(entry.samefile(above) for above in entry.parents)
            yield from () if is_loop else videos_under(entry)
        elif entry.suffix.lower() in VIDEO_SUFFIXES:
            yield entry


@dataclass(frozen=True)
class Shard:
    """The `number`-th of `count` parts, from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UserError(f"--shard must be I/N with I from 1 to N, such as 1/4, not {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def holds(self, video: Path) -> bool:
        """Goes by the stem alone, so machines agree even where their folders differ."""
        return zlib.crc32(os.fsencode(video_id(video))) % self.count == self.number - 1
