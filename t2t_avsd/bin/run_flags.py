"""The flags of a command that reads a trained run."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from t2t_avsd import registry
from t2t_avsd.bin.command import Command, refuse, required
from t2t_avsd.decoding.hparams import DecodeHParams

if TYPE_CHECKING:
    from t2t_avsd.data.dataset import Dataset
    from t2t_avsd.decoding.answerer import Answerer
    from t2t_avsd.runs.run import Run

_CHECKED = "Optional, as in Tensor2Tensor. It must be the run's own."


class RunFlags:
    def __init__(self, command: Command) -> None:
        self.output_dir = command.path("output_dir", "The run's folder.")
        self.checkpoint_path = command.path(
            "checkpoint_path", "A checkpoint to use in place of the best one."
        )
        settings = ", ".join(f"{name}={value}" for name, value in DecodeHParams().as_dict().items())
        self.decode_text = command.merged(
            "decode_hparams", "", f"Overrides of {settings}. A run's length_penalty is its alpha."
        )
        self.problem = command.string("problem", None, "A dataset other than the run's own.")
        self.data_dir = command.path("data_dir", "Where the dataset is, if it has moved.")
        self._extractor = command.string(
            "extractor", None, "What made the run's features, if its dataset did not say."
        )
        self._model = command.string("model", None, _CHECKED)
        self._hparams_set = command.string("hparams_set", None, _CHECKED)
        self.hparams = command.merged(
            "hparams", "", "A pretrained model's settings. With a run, they must be the run's own."
        )
        self.of_a_run = [self.checkpoint_path, self._extractor, self._model, self._hparams_set]

    def folder(self) -> Path:
        return required(self.output_dir)

    def open(self) -> Run:
        from t2t_avsd.runs.run import Run

        run = Run.open(self.folder())
        wanted = {"model": self._model.value, "hparams_set": self._hparams_set.value}
        for name, known in zip(
            wanted.values(), (registry.models, registry.hparams_sets), strict=True
        ):
            if name not in (None, run.description.hparams_set):
                known[name]  # An unknown name has an error of its own.
        wanted |= run.hparams.override(self.hparams.value).network()
        run.refuse_changes(wanted, "Leave that out: a run knows its own settings.")
        return run.with_extractor(self._extractor.value) if self._extractor.value else run

    def decode_hparams(self, run: Run) -> DecodeHParams:
        return run.decode_hparams(self.decode_text.value)

    def answerer(
        self, run: Run, gives_evidence: bool = False, checkpoint: Path | None = None
    ) -> Answerer:
        hparams, checkpoint = self.decode_hparams(run), checkpoint or self.checkpoint(run)
        return run.answerer(hparams, checkpoint, gives_evidence=gives_evidence)

    def checkpoint(self, run: Run) -> Path:
        """Says which it is, since the best one may be well behind the latest."""
        from t2t_avsd.runs.checkpoints import read_progress

        path = self.checkpoint_path.value or run.checkpoints.default()
        step = read_progress(path).step
        latest = max([step, *run.checkpoints.steps()])
        print(f"Using {path}, from step {step} of {latest}.", file=sys.stderr)
        return path

    def inputs(self) -> list[Path]:
        """What no output may replace. A run's folder may hold a user's other files too."""
        return [*run_files(self.folder()), *filter(None, [self.checkpoint_path.value])]

    def refuse_other_problem(self, run: Run) -> None:
        """For a job that reads no dataset. Tensor2Tensor's users name the run's own by habit."""
        if self.problem.value not in (None, run.description.problem):
            refuse([self.problem], f"here, and the run's is {run.description.problem}")

    def dataset(self, run: Run) -> Dataset:
        return run.dataset(self.data_dir.value, self.problem.value)


def run_files(folder: Path) -> list[Path]:
    from t2t_avsd.runs.run import DESCRIPTION_FILE, HPARAMS_FILE, VOCABULARY_FILE
    from t2t_avsd.training.history import HISTORY_FILE

    names = DESCRIPTION_FILE, HPARAMS_FILE, VOCABULARY_FILE, HISTORY_FILE, "*.npz"
    return [path for name in names for path in folder.glob(name)]
