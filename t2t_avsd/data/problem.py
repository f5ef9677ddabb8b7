"""The TFDS builders that problems subclass. Each writes TFRecords, one record a dialogue."""

import abc
import functools
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import tensorflow_datasets as tfds
from tqdm import tqdm

from t2t_avsd.data import records, statistics
from t2t_avsd.data.source import Selection, Source, read_folder
from t2t_avsd.errors import UserError

DIALOGUES_PER_SHARD = 256

Records = Iterator[tuple[int, dict[str, Any]]]
SplitFiles = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Sample:
    """A clip that the web page offers, with questions to ask in turn."""

    name: str
    pictures: Callable[[], Iterable[npt.NDArray[np.uint8]]]  # Each [height, width, 3], RGB.
    rate: float  # Pictures a second.
    questions: Sequence[str]
    # By their numbers: each question that needs another to have been asked, and that other.
    follows: Mapping[int, int] = field(default_factory=dict)
    opens_at: float = 0.0  # The second that the player shows first.


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS can look a new dataset up in Google Cloud. These are never there."""

    def set_features(self, features: tfds.features.FeaturesDict) -> None:
        """The streams are unknown until the source is read. A built dataset restores its own."""
        self._features = features


class Problem(tfds.core.ShardBasedBuilder):
    """Where dialogues come from. A subclass gives `source`; a `FileProblem` only names its files.

    Shards are written straight from the source, in its order. TFDS's shuffling builder would write
    the frames twice, and hold a whole split in memory if told to keep the order.
    """

    VERSION = tfds.core.Version("1.0.0")
    scope = ""  # What the web page says that a model can know, once it is trained on this problem.

    def __init_subclass__(cls, **options: Any) -> None:
        try:
            super().__init_subclass__(**options)
        except ValueError as error:  # TFDS keeps a registry of its own, by class name.
            raise UserError(f"{error} Rename the class {cls.__name__}.") from None

    def __init__(self, *, selection: Selection | None = None, **options: Any) -> None:
        self.selection = selection or Selection()
        super().__init__(**options)

    @abc.abstractmethod
    def source(self, tmp_dir: Path | None) -> Source:
        """`tmp_dir` is datagen's --tmp_dir, or `tfds build`'s --manual_dir."""

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        """What the web page offers with a model that was trained on this problem."""
        return ()

    def check_built_from(self, tmp_dir: Path | None, metadata: Mapping[str, Any]) -> None:
        """Refuses a built dataset unless building it now would give the same one."""
        if tmp_dir is None and self.MANUAL_DOWNLOAD_INSTRUCTIONS:
            return  # No files were named, as in `tfds.load`, so there are none to differ from.
        source = self.source(tmp_dir).select(self.selection)
        if source.stamp and source.stamp == metadata["stamp"]:
            return
        fingerprint = records.Fingerprint(source.streams)
        for split, dialogues in source.splits.items():
            for dialogue in _progress(dialogues, f"Comparing {split}"):
                fingerprint.add(split, source.example(dialogue))
        if str(fingerprint) != metadata["fingerprint"]:
            raise UserError(
                f"{self.data_dir_root} already holds a {self.name} dataset, built from other files "
                "or options. Give another --data_dir, or build it again with --overwrite."
            )

    def download_and_prepare(
        self, *, download_config: tfds.download.DownloadConfig | None = None, **options: Any
    ) -> None:
        config = replace(download_config or tfds.download.DownloadConfig(), try_download_gcs=False)
        self._tmp_dir = Path(config.manual_dir) if config.manual_dir else None
        if self._tmp_dir and self.data_path.exists() and not config.download_mode.overwrite_dataset:
            self.check_built_from(self._tmp_dir, self.info.metadata)
        super().download_and_prepare(download_config=config, **options)

    def _info(self) -> tfds.core.DatasetInfo:
        metadata = tfds.core.MetadataDict()
        return _LocalInfo(builder=self, description=inspect.getdoc(self), metadata=metadata)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        if self.info.file_format != tfds.core.FileFormat.TFRECORD:
            raise UserError("A problem is written as TFRecords, and in no other file format.")
        source = self._source = self.source(self._tmp_dir).select(self.selection)
        self._fingerprint = records.Fingerprint(source.streams)
        self._counters = {split: statistics.SplitCounter() for split in source.splits}
        self.info.set_features(records.features(source.streams))
        with _progress(None, "Writing", sum(map(len, source.splits.values()))) as self._bar:
            super()._download_and_prepare(dl_manager, download_config)
        self._write_side_files()
        self.info.metadata.update(
            format=records.FORMAT,
            fingerprint=str(self._fingerprint),
            stamp=source.stamp,
            streams=[asdict(stream) for stream in source.streams],
            splits={split: asdict(counter.size()) for split, counter in self._counters.items()},
            report=[
                *statistics.table(self._counters),
                "",
                *source.notes,
                *statistics.shared_videos(source.splits),
            ],
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Records]]]:
        return {
            split: [
                functools.partial(self._shard, split, start)
                for start in range(0, len(dialogues), DIALOGUES_PER_SHARD)
            ]
            for split, dialogues in self._source.splits.items()
        }

    def _shard(self, split: str, start: int) -> Records:
        dialogues = self._source.splits[split][start : start + DIALOGUES_PER_SHARD]
        for index, dialogue in enumerate(dialogues, start):
            example = self._source.example(dialogue)
            self._fingerprint.add(split, example)
            self._counters[split].add(example)
            record = records.record(example)
            yield index, record
            record.clear()  # TFDS keeps a shard's records after writing them, only to count them.
            self._bar.update()

    def _write_side_files(self) -> None:
        folder = Path(self.data_dir)
        for split, dialogues in self._source.splits.items():
            lines = "".join(records.encode_dialogue(dialogue) + "\n" for dialogue in dialogues)
            (folder / records.DIALOGUES_FILE.format(split=split)).write_text(lines)
            tokens = json.dumps(self._counters[split].target_tokens)
            (folder / records.TOKEN_COUNTS_FILE.format(split=split)).write_text(tokens)
            shards = self.info.splits[split].filepaths
            offsets = [records.record_offsets(Path(shard)) for shard in shards]
            (folder / records.OFFSETS_FILE.format(split=split)).write_text(json.dumps(offsets))
        words = self._counters["train"].words.most_common() if "train" in self._counters else []
        (folder / records.WORD_COUNTS_FILE).write_text(json.dumps(dict(words)))


class FileProblem(Problem, skip_registration=True):
    """A folder of dialogue files, with a folder of `<video id>.npy` for each feature stream."""

    FILES: ClassVar[SplitFiles]  # By split, the names that its file may have.
    MAIN_STREAM: ClassVar[str] = "i3d_rgb"  # What an error asks for when there are no features.
    RATES: ClassVar[Mapping[str, float]] = {}  # Of streams whose folders do not give their own.

    MANUAL_DOWNLOAD_INSTRUCTIONS = "manual_dir holds the dialogue files and the feature folders."

    def source(self, tmp_dir: Path | None) -> Source:
        if tmp_dir is None:
            names = ", ".join(names[0] for names in self.FILES.values())
            raise UserError(
                f"The {self.name} problem needs --tmp_dir (--manual_dir for tfds build): "
                f"the folder that holds {names} and {self.MAIN_STREAM}/."
            )
        source = read_folder(tmp_dir, self.FILES, self.MAIN_STREAM, self.selection)
        streams = [replace(s, rate=s.rate or self.RATES.get(s.name)) for s in source.streams]
        return replace(source, streams=streams)


def _progress(items: Any, label: str, total: int | None = None) -> tqdm:
    return tqdm(items, label, total, unit=" dialogues", leave=False, disable=None)
