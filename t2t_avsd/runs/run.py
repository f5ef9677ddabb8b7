"""A run: a self-contained, movable folder from which every later command rebuilds the model."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from t2t_avsd import formats, registry
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.source import with_extractor
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.files import write_atomically
from t2t_avsd.modeling.hardware import inference_compute, use_exact_float32
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.modeling.model import Compute, Model
from t2t_avsd.runs.checkpoints import Checkpoint, Checkpoints, read_checkpoint
from t2t_avsd.text.vocabulary import Vocabulary

FORMAT = 1
UNSET = "(unset)"
DESCRIPTION_FILE, HPARAMS_FILE, VOCABULARY_FILE = "run.json", "hparams.json", "vocab.txt"


@dataclass(frozen=True)
class Description:
    """What `run.json` holds."""

    problem: str
    model: str
    hparams_set: str
    streams: list[Stream]
    data_dir: str  # Where the dataset was last seen.
    fingerprint: str  # The dataset's.
    random_seed: int
    warm_start_from: str | None
    changes: list[dict[str, Any]]  # Each hparam changed on resuming: step, name, old and new.
    schedule: dict[str, Any] = field(default_factory=dict)  # The one last trained by.
    fitted_warmup_steps: int | None = None  # In place of a default that was too long for the run.


@dataclass(frozen=True)
class Run:
    folder: Path
    description: Description
    hparams: HParams
    vocabulary: Vocabulary

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / DESCRIPTION_FILE).exists()

    @classmethod
    def open(cls, folder: Path) -> Run:
        if not cls.exists(folder):
            raise UserError(f"{folder} is not a run: it has no {DESCRIPTION_FILE}.")
        with formats.reading(folder / DESCRIPTION_FILE, FORMAT) as fields:
            fields["streams"] = [Stream(**stream) for stream in fields["streams"]]
            description = Description(**fields)
        if description.model not in registry.models.names():
            raise UserError(
                f"{folder} holds a {description.model!r} model, which is not built in. "
                "Give the --t2t_usr_dir that registers it."
            )
        model_class = registry.models[description.model]
        with formats.reading(folder / HPARAMS_FILE, None) as fields:
            hparams = model_class.hparams_class().updated(fields)
        vocabulary = model_class.vocabulary_class.load(folder / VOCABULARY_FILE)
        return cls(folder, description, hparams, vocabulary)

    def save(self) -> None:
        """The description goes last: until it is there, the folder is not a run."""
        write_atomically(self.folder / VOCABULARY_FILE, "\n".join(self.vocabulary.words) + "\n")
        hparams = json.dumps(self.hparams.as_dict(), indent=2)
        write_atomically(self.folder / HPARAMS_FILE, hparams + "\n")
        formats.write(self.folder / DESCRIPTION_FILE, FORMAT, asdict(self.description))

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder)

    @property
    def recipe(self) -> HParams:
        """The hparams that it trains by."""
        fitted = self.description.fitted_warmup_steps
        return self.hparams if fitted is None else self.hparams.replace(warmup_steps=fitted)

    @property
    def identity(self) -> str:
        """What gives the weights their meaning, beyond their shapes. Each checkpoint repeats it."""
        description = self.description
        return json.dumps([description.model, description.fingerprint, self.vocabulary.digest])

    def refuse_changes(self, wanted: Mapping[str, object], advice: str) -> None:
        """`wanted` has hparams and parts of the description, by name. None asks for nothing."""
        refuse_changes(self.folder, vars(self.description) | self.hparams.as_dict(), wanted, advice)

    def with_extractor(self, name: str) -> Run:
        """Names what made the first stream's features, for a run trained on downloaded ones."""
        first, *others = self.description.streams
        if first.extractor not in (None, name):
            raise UserError(f"{self.folder} was trained on {first}, not on {name!r}.")
        streams = [with_extractor(first, name), *others]
        return replace(self, description=replace(self.description, streams=streams))

    def dataset(self, data_dir: Path | None = None, problem: str | None = None) -> Dataset:
        """The run's own dataset, or another that has the features that it was trained on."""
        description = self.description
        own = description.problem, Path(description.data_dir).resolve()
        problem, data_dir = problem or description.problem, data_dir or Path(description.data_dir)
        dataset = Dataset.open(problem, data_dir)
        if (problem, data_dir.resolve()) == own and dataset.fingerprint != description.fingerprint:
            raise UserError(
                f"{dataset.folder} has been rebuilt, with other data, since {self.folder} was "
                "trained on it. To use the new data, move them to another folder and give that "
                "as --data_dir."
            )
        dataset.require_streams(description.streams)
        return dataset

    def decode_hparams(self, overrides: str = "") -> DecodeHParams:
        return DecodeHParams(alpha=self.hparams.length_penalty).override(overrides)

    def untrained_model(self, compute: Compute) -> Model:
        model_class = registry.models[self.description.model]
        return model_class(self.hparams, self.vocabulary, self.description.streams, compute)

    def answerer(
        self,
        hparams: DecodeHParams | None = None,
        checkpoint: Path | None = None,
        compute: Compute | None = None,
        gives_evidence: bool = False,
    ) -> Answerer:
        """With a checkpoint's weights: by default the best one's, or else the latest's."""
        hparams, path = hparams or self.decode_hparams(), checkpoint or self.checkpoints.default()
        use_exact_float32()
        model = self.untrained_model(compute or inference_compute(hparams.precision))
        model.write_weights(self.read(path).weights, str(path))
        return Answerer(model, hparams, gives_evidence)

    def read(self, path: Path) -> Checkpoint:
        """A checkpoint without its optimiser, refused unless it is of this run's network."""
        checkpoint = read_checkpoint(path, with_optimizer=False)
        checkpoint.check_fits(self.identity, self.hparams, path)
        return checkpoint


def refuse_changes(
    folder: Path, own: Mapping[str, object], wanted: Mapping[str, object], advice: str
) -> None:
    for name, value in wanted.items():
        if value is not None and value != own.get(name):
            started = f"{name}={own.get(name, UNSET)}"
            raise UserError(f"{folder} was started with {started}, not {value}. {advice}")


def lock_path(folder: Path, role: str) -> Path:
    return folder / f".{role}.lock"


@contextlib.contextmanager
def exclusively(folder: Path, role: str) -> Iterator[None]:
    """Keeps a second process of the same role out of a run. A killed one leaves no lock."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock_path(folder, role)).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another {role} is already using {folder}.") from None
    with held:
        yield
