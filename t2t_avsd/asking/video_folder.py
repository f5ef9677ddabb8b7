"""Finds the video that a row of questions names, with or without its suffix."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from t2t_avsd.asking.assistant import Assistant, NamedVideo
from t2t_avsd.data.dialogue import Dialogue, Stream, id_of
from t2t_avsd.data.dialogue_files import check_video_id
from t2t_avsd.data.feature_files import SILENT_VIDEOS_LACK, FeatureFolder
from t2t_avsd.decoding.inputs import check_inputs
from t2t_avsd.errors import UserError
from t2t_avsd.video.decoding import open_clip
from t2t_avsd.video.listing import video_id, videos_under
from t2t_avsd.video.stream_folder import printable


class VideoFolder:
    """A name is only ever looked up among the folder's files, so none can reach outside it."""

    def __init__(self, folder: Path | None, features_dir: Path | None) -> None:
        for given in filter(None, (folder, features_dir)):
            if not given.is_dir():
                raise UserError(f"{given} is not a folder.")
        self._folder, self.features_dir = folder, features_dir
        self.clips = sorted(videos_under(folder)) if folder else []
        self._by_path: dict[str, list[Path]] = defaultdict(list)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for clip in self.clips:
            assert folder
            for path in {clip.relative_to(folder), clip, clip.absolute()}:
                for spelling in path, path.with_suffix(""):
                    self._by_path[_plain(str(spelling))].append(clip)
                    self._by_name[_plain(str(spelling)).casefold()].append(clip)
            for name in clip.name, clip.stem:
                self._by_name[_plain(name).casefold()].append(clip)

    def find(self, name: str) -> NamedVideo:
        # Features are saved without folders.
        name = _plain(name if self._folder else PureWindowsPath(name).name)
        # Folders and case count only where they tell two files apart.
        alike = self._by_name.get(name.casefold(), [])
        same = [clip for clip in alike if name in (_plain(clip.name), video_id(clip))]
        found = list(dict.fromkeys(self._by_path.get(name) or same or alike))
        if found[1:]:
            raise UserError(f"It could be {found[0]} or {found[1]}. Give its folder and suffix.")
        if found:
            return NamedVideo(video_id(found[0]), found[0], self.features_dir)
        if not self.features_dir:
            raise UserError(f"{self._folder} has no such video.")
        check_video_id(name, str(self.features_dir))
        return NamedVideo(id_of(name), None, self.features_dir)

    def require_all(self, names: Sequence[str]) -> None:
        """For a file that is written whole or not at all: one error lists every bad video."""
        faults = []
        for name in dict.fromkeys(names):
            try:
                with open_clip(self.find(name).clip or Path()):
                    pass
            except UserError as error:
                faults.append(printable(f"  {name}: {error}"))
        if faults:
            raise UserError("\n".join([f"{len(faults):,} videos cannot be read:", *faults]))

    def require_any(self, names: Sequence[str]) -> None:
        """The wrong folder is refused before a model is loaded."""
        if not self.features_dir and not any(_plain(n).casefold() in self._by_name for n in names):
            raise UserError(f"{self._folder} has none of the videos. The first is {names[0]!r}.")


def check_videos(assistant: Assistant, captioned: Sequence[tuple[NamedVideo, str]]) -> list[str]:
    """`check_inputs`, for videos that may have clips as well as saved features."""
    videos = {video.name: video for video, _ in captioned}

    def has_frames(stream: Stream, name: str) -> bool:
        clip, features_dir = videos[name].clip, videos[name].features_dir
        is_saved = features_dir and FeatureFolder(features_dir).path(stream.name, name)
        return bool(is_saved or (clip and stream.extractor))

    if any(video.clip and not video.features_dir for video in videos.values()):
        assistant.prepare_for_clips()
    dialogues = [Dialogue(video.name, (), caption) for video, caption in captioned]
    streams, reads_caption = assistant.description.streams, assistant.description.reads_caption
    return check_inputs(streams[1:], reads_caption, dialogues, has_frames, SILENT_VIDEOS_LACK)


def _plain(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").removeprefix("./")
