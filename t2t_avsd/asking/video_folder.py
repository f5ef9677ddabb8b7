"""Finds the video that a row of questions names, with or without its suffix."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from t2t_avsd.asking.assistant import NamedVideo
from t2t_avsd.errors import UserError
from t2t_avsd.video.listing import SUFFIXES, video_id, videos_under


class VideoFolder:
    """A name is only ever looked up among the folder's files, so none can reach outside it."""

    def __init__(self, folder: Path | None, features_dir: Path | None) -> None:
        for given in filter(None, (folder, features_dir)):
            if not given.is_dir():
                raise UserError(f"{given} is not a folder.")
        self._folder, self._features_dir = folder, features_dir
        self.clips = sorted(videos_under(folder)) if folder else []
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for clip in self.clips:
            assert folder
            relative = PurePosixPath(clip.relative_to(folder).as_posix())
            for name in {relative, relative.with_suffix(""), clip.name, clip.stem}:
                self._by_name[_plain(str(name)).casefold()].append(clip)

    def find(self, name: str) -> NamedVideo:
        name = _plain(name)
        found = list(dict.fromkeys(self._by_name.get(name.casefold(), [])))
        # Case counts only where it tells two files apart.
        found = [c for c in found if name in (_plain(c.name), video_id(c))] or found
        if found[1:]:
            raise UserError(f"It could be {found[0]} or {found[1]}. Give its folder and suffix.")
        if found:
            return NamedVideo(video_id(found[0]), found[0], self._features_dir)
        if not self._features_dir:
            raise UserError(f"{self._folder} has no such video.")
        is_file_name = PurePosixPath(name).suffix.lower() in SUFFIXES
        return NamedVideo(
            PurePosixPath(name).stem if is_file_name else name, None, self._features_dir
        )

    def require_any(self, names: Sequence[str]) -> None:
        """The wrong folder is refused before a model is loaded."""
        if not self._features_dir and not any(_plain(n).casefold() in self._by_name for n in names):
            raise UserError(f"{self._folder} has none of the videos. The first is {names[0]!r}.")


def _plain(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").removeprefix("./")
