"""Builds a problem's dataset, and reads it back in any order."""

import contextlib
import io
import json
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import tensorflow_datasets as tfds
from filelock import FileLock
from google.protobuf.json_format import ParseError

from t2t_avsd import registry
from t2t_avsd.data import records
from t2t_avsd.data.dialogue import Dialogue, Example, Stream
from t2t_avsd.data.source import Selection
from t2t_avsd.data.staging import dataset_files, move_in, staging_for
from t2t_avsd.data.statistics import SplitSize
from t2t_avsd.errors import UserError, unknown_name

_PREFETCHED_RECORDS, _PREFETCHED_BYTES = 8, 2**28


class DatasetChangedError(UserError):
    pass


class _Place(NamedTuple):
    shard: str
    offset: int
    size: int


class Dataset:
    """A built problem. Reading it needs none of the problem's code, nor its source files."""

    def __init__(self, problem: str, folder: Path) -> None:
        self.problem = problem
        self.folder = folder
        with self._reporting_damage():
            self.metadata = self._stored_metadata()
        if self.metadata["format"] > records.FORMAT:
            raise UserError(f"{folder} was built by a newer t2t-avsd: upgrade to read it.")
        self.streams = {fields["name"]: Stream(**fields) for fields in self.metadata["streams"]}
        self.splits = {name: SplitSize(**size) for name, size in self.metadata["splits"].items()}
        self.fingerprint: str = self.metadata["fingerprint"]
        self.report = "\n".join(self.metadata["report"])  # The paper's Table 1, and any warnings.

    @classmethod
    def open(cls, problem: str, data_dir: Path) -> Dataset:
        if folder := _newest_version(data_dir / problem):
            return cls(problem, folder)
        command = ["t2t-avsd-datagen", f"--problem={problem}", f"--data_dir={data_dir}"]
        if registry.problems[problem].MANUAL_DOWNLOAD_INSTRUCTIONS:
            command.append("--tmp_dir=DOWNLOADS")
        raise UserError(f"{data_dir} has no {problem} dataset. Build it: {shlex.join(command)}")

    def require_streams(self, streams: Iterable[Stream]) -> None:
        """Refuses a model that was trained on features that are not here."""
        for stream in streams:
            found = self.streams.get(stream.name)
            if not (found and stream.accepts(found)):
                offered = found or f"only {', '.join(self.streams)}"
                raise UserError(f"The model reads {stream}, but {self.folder} has {offered}.")

    def word_counts(self) -> dict[str, int]:
        """The tokens of the training split's questions and answers, commonest first."""
        self._check_split("train")
        return self._json(records.WORD_COUNTS_FILE)

    def dialogues(self, split: str) -> list[Dialogue]:
        """A split's text, in the order of its source file."""
        self._check_split(split)
        with (
            self._reading(),
            (self.folder / records.DIALOGUES_FILE.format(split=split)).open() as f,
        ):
            dialogues = [records.decode_dialogue(line) for line in f]
            if len(dialogues) != self.splits[split].dialogues:
                raise ValueError(f"{f.name} is cut short")
        return dialogues

    def token_counts(self, split: str) -> list[int]:
        """For each dialogue, the question and answer tokens of its answered target turns."""
        self._check_split(split)
        return self._json(records.TOKEN_COUNTS_FILE.format(split=split))

    def record_sizes(self, split: str) -> list[int]:
        """For each dialogue, its bytes with every stream."""
        self._check_split(split)
        return [place.size for place in self._places(split)]

    def read(
        self, split: str, streams: Sequence[str], order: Iterable[int] | None = None
    ) -> Iterator[Example]:
        """A split's dialogues, with the named streams as read-only arrays.

        `order` chooses them by their place in the source file. Each record is read from its own
        offset, so a shuffle needs no buffer, and a record that is left out is never touched.
        """
        self._check_split(split)
        for name in streams:
            if name not in self.streams:
                raise unknown_name(f"stream of {self.problem}", name, self.streams)
        places = self._places(split)
        return self._examples(places if order is None else [places[i] for i in order], streams)

    def find(self, split: str, streams: Sequence[str], video_id: str | None = None) -> Example:
        """The split's first dialogue about that video, or about any."""
        ids = [normalize("NFC", dialogue.video_id) for dialogue in self.dialogues(split)]
        video_id = video_id and normalize("NFC", video_id)
        if video_id is not None and video_id not in ids:
            raise UserError(f"The {split} split has no video {video_id!r}. Its first is {ids[0]}.")
        return next(self.read(split, streams, [ids.index(video_id) if video_id else 0]))

    def _places(self, split: str) -> list[_Place]:
        """Where each record is."""
        places = []
        with self._reading(ParseError, tfds.core.dataset_info.DatasetInfoFileError):
            shards = tfds.builder_from_directory(self.folder).info.splits[split].filepaths
            offsets = self._json(records.OFFSETS_FILE.format(split=split))
            for shard, edges in zip(map(Path, shards), offsets, strict=True):
                if shard.stat().st_size != edges[-1]:
                    raise ValueError(f"{shard.name} should have {edges[-1]} bytes")
                places += [_Place(str(shard), start, end - start) for start, end in pairwise(edges)]
        return places

    def _examples(self, places: Sequence[_Place], streams: Sequence[str]) -> Iterator[Example]:
        import tensorflow as tf

        def record_at(shard: tf.Tensor, offset: tf.Tensor) -> tf.data.Dataset:
            # tf.data.TFRecordDataset does not offer this op's offsets.
            reader = tf.raw_ops.TFRecordDatasetV2(
                filenames=shard, compression_type="", buffer_size=0, byte_offsets=offset
            )
            return tf.data.experimental.from_variant(reader, tf.TensorSpec([], tf.string)).take(1)

        def parse(record: tf.Tensor) -> tuple[tf.Tensor, ...]:
            keys = ["dialogue", *(f"frames/{name}" for name in streams)]
            wanted = dict.fromkeys(keys, tf.io.FixedLenFeature([], tf.string))
            fields = tf.io.parse_single_example(record, wanted)
            return fields["dialogue"], *(tf.io.decode_raw(fields[k], tf.float32) for k in keys[1:])

        if not places:
            return
        shards, offsets, sizes = zip(*places, strict=True)
        ahead = min(max(_PREFETCHED_BYTES // max(sizes), 1), _PREFETCHED_RECORDS)
        options = tf.data.Options()
        # The tuner's thread can miss the end of a reading, which then waits up to a minute for it.
        options.autotune.enabled = False
        with tf.device("CPU"):
            pipeline = (
                tf.data.Dataset.from_tensor_slices((list(shards), np.array(offsets, np.int64)))
                .flat_map(record_at)
                .map(parse)
                .prefetch(ahead)
                .with_options(options)
            )
        with self._reading(tf.errors.OpError):
            for dialogue, *buffers in pipeline:
                self._check_unchanged()
                frames = {  # A view of memory that TensorFlow reuses, and takes back with no copy.
                    name: np.asarray(memoryview(buffer), np.float32).reshape(
                        -1, self.streams[name].width
                    )
                    for name, buffer in zip(streams, buffers, strict=True)
                }
                yield Example(records.decode_dialogue(dialogue.numpy()), frames)

    def _check_split(self, split: str) -> None:
        if split not in self.splits:
            raise UserError(
                f"The dataset in {self.folder} has no {split} split, only {', '.join(self.splits)}."
            )

    def _json(self, name: str) -> Any:
        with self._reading():
            return json.loads((self.folder / name).read_bytes())

    def _stored_metadata(self) -> Any:
        return json.loads((self.folder / records.METADATA_FILE).read_bytes())

    def _check_unchanged(self) -> None:
        """Call it after reading: a rebuild removes the metadata before it changes another file."""
        with contextlib.suppress(FileNotFoundError):
            if self._stored_metadata().get("fingerprint") == self.fingerprint:
                return
        raise DatasetChangedError(
            f"The dataset in {self.folder} was rebuilt or removed while it was in use."
        )

    @contextlib.contextmanager
    def _reading(self, *errors: type[Exception]) -> Iterator[None]:
        with self._reporting_damage(*errors):
            try:
                yield
            except Exception:
                self._check_unchanged()  # To a reader of the old one, a new dataset looks damaged.
                raise
            self._check_unchanged()

    @contextlib.contextmanager
    def _reporting_damage(self, *errors: type[Exception]) -> Iterator[None]:
        damage: tuple[type[Exception], ...] = (OSError, ValueError, *errors)
        try:
            yield
        except damage as error:
            cause = getattr(error, "message", error)
            raise UserError(
                f"The dataset in {self.folder} is damaged ({cause}). "
                "Build it again with t2t-avsd-datagen --overwrite."
            ) from None


def generate(
    problem: str,
    data_dir: Path,
    tmp_dir: Path | None = None,
    selection: Selection | None = None,
    *,
    overwrite: bool = False,
) -> Dataset:
    """Builds a problem from the files in `tmp_dir`, unless `data_dir` has that very dataset.

    A dataset built from anything else is an error or, with `overwrite`, is replaced once the new
    one is whole. Other files in its folder stay.
    """
    builder_class = registry.problems[problem]
    folder = data_dir / problem / str(builder_class.VERSION)
    name = builder_class.name
    # Workers that start together wait for the first one's build, and then share it. A whole
    # dataset needs no lock, since it may be on a read-only disk.
    is_settled = not overwrite and (folder / records.METADATA_FILE).exists()
    with contextlib.nullcontext() if is_settled else FileLock(data_dir / f".{problem}.lock"):
        if overwrite or not dataset_files(folder, name):
            with staging_for(folder, name) as staging:
                builder = builder_class(data_dir=staging, selection=selection)
                _prepare(builder, tmp_dir)
                move_in(Path(builder.data_dir), folder, name)
            return Dataset(problem, folder)
    dataset = Dataset(problem, folder)
    builder = builder_class(data_dir=data_dir, selection=selection)
    builder.check_built_from(tmp_dir, dataset.metadata)
    print(f"Reusing the dataset that is already built in {folder}.", file=sys.stderr)
    return dataset


def _prepare(builder: tfds.core.DatasetBuilder, tmp_dir: Path | None) -> None:
    config = tfds.download.DownloadConfig(manual_dir=tmp_dir)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS speaks of downloading.
            builder.download_and_prepare(download_config=config)
    except UserError:
        raise
    except Exception as error:
        import tensorflow as tf  # Only now, so that a fault in the files is reported without it.

        if isinstance(error, tf.errors.OpError):
            raise UserError(f"Cannot write the dataset: {error.message}") from None
        raise


def _newest_version(folder: Path) -> Path | None:
    versions = [path for path in folder.glob("*") if tfds.core.Version.is_valid(path.name)]
    return max(versions, key=lambda path: tfds.core.Version(path.name), default=None)
