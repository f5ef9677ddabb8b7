"""Checkpoints. Each is one NumPy archive, so it is renamed into place whole, and has checksums."""

import json
import re
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from t2t_avsd.errors import UserError
from t2t_avsd.files import replacing
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.runs.progress import Progress

Arrays = dict[str, np.ndarray]


class DamagedCheckpointError(UserError):
    pass


@dataclass(frozen=True)
class Checkpoint:
    identity: str  # The run's.
    network: dict[str, Any]  # The hparams that are not part of the recipe.
    progress: Progress
    weights: Arrays
    optimizer: Arrays = field(default_factory=dict)

    def check_fits(self, identity: str, hparams: HParams, path: Path) -> None:
        """Weights of the right shapes can still be another vocabulary's, or another variant's."""
        if self.identity != identity:
            raise UserError(f"{path} is of another model, dataset or vocabulary than this run.")
        for name, value in hparams.network().items():
            if self.network.get(name, value) != value:
                raise UserError(
                    f"{path} was trained with {name}={self.network[name]}, not {name}={value}."
                )


def read_checkpoint(path: Path, with_optimizer: bool = True) -> Checkpoint:
    return _read(path, ("weights/", "optimizer/") if with_optimizer else ("weights/",))


def read_progress(path: Path) -> Progress:
    return _read(path, ()).progress


def _read(path: Path, prefixes: tuple[str, ...]) -> Checkpoint:
    """With only the arrays whose names have those prefixes."""
    if not path.is_file():
        raise UserError(f"There is no checkpoint file at {path}.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:

            def group(prefix: str) -> Arrays:
                names = (name for name in archive if prefix in prefixes and name.startswith(prefix))
                return {name.removeprefix(prefix): archive[name] for name in names}

            header = json.loads(archive["header"].item())
            return Checkpoint(
                header["identity"],
                header["network"],
                Progress(**header["progress"]),
                group("weights/"),
                group("optimizer/"),
            )
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise DamagedCheckpointError(
            f"{path} is cut short, damaged or not a checkpoint ({error})."
        ) from None


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Whatever happens, `path` holds either the whole checkpoint or what it held before."""
    if not all(np.isfinite(weight).all() for weight in checkpoint.weights.values()):
        raise UserError(f"Not saving {path}: the weights are not finite. Lower learning_rate.")
    header = {
        "identity": checkpoint.identity,
        "network": checkpoint.network,
        "progress": asdict(checkpoint.progress),
    }
    arrays: dict[str, Any] = {
        "header": json.dumps(header),
        **{f"weights/{name}": value for name, value in checkpoint.weights.items()},
        **{f"optimizer/{name}": value for name, value in checkpoint.optimizer.items()},
    }
    with replacing(path, _partial_name(path)) as file:
        np.savez(file, **arrays)


def _partial_name(path: Path) -> str:
    """The same for every step, so that a killed save's remains are written over by the next."""
    return f".{path.name.partition('-')[0]}.partial"


@dataclass(frozen=True)
class Checkpoints:
    """A run's latest few checkpoints, and a copy of the best one's weights."""

    folder: Path

    @property
    def best(self) -> Path:
        return self.folder / "best.npz"

    def path(self, step: int) -> Path:
        return self.folder / f"model.ckpt-{step}.npz"

    def steps(self) -> list[int]:
        names = (path.name for path in self.folder.glob("model.ckpt-*"))
        matches = (re.fullmatch(r"model\.ckpt-(0|[1-9]\d*)\.npz", name) for name in names)
        return sorted(int(match[1]) for match in matches if match)

    def default(self) -> Path:
        if self.best.exists():
            return self.best
        if steps := self.steps():
            return self.path(steps[-1])
        raise UserError(f"{self.folder} has no checkpoint yet: train it first.")

    def save(self, checkpoint: Checkpoint, keep: int) -> None:
        """Saves, and only then removes the oldest of the checkpoints that this run wrote."""
        progress = checkpoint.progress
        earlier = [s for s in progress.saved_steps if s != progress.step and self.path(s).exists()]
        progress.saved_steps = [*earlier, progress.step]
        write_checkpoint(checkpoint, self.path(progress.step))
        for step in progress.saved_steps[:-keep]:
            self.path(step).unlink(missing_ok=True)

    def offer_best(self, checkpoint: Checkpoint, score: float) -> None:
        """Keeps these weights as the best, unless better ones are kept already."""
        step = checkpoint.progress.step
        progress = Progress(step=step, best_step=step, best_score=score)
        with FileLock(self.folder / ".best.lock"):  # A trainer and an evaluator may both offer.
            try:
                kept = read_checkpoint(self.best).progress.best_score
            except UserError:
                kept = None
            if kept is None or score >= kept:
                write_checkpoint(replace(checkpoint, progress=progress, optimizer={}), self.best)

    def resume(self) -> tuple[Checkpoint | None, list[str]]:
        """The newest checkpoint that can be read, and what is wrong with any newer ones."""
        faults: list[str] = []
        for step in reversed(self.steps()):
            try:
                return read_checkpoint(self.path(step)), faults
            except DamagedCheckpointError as error:
                faults.append(str(error))
        if faults:
            raise UserError("\n".join([*faults, "No checkpoint is left to resume from."]))
        return None, faults

    def set_aside_after(self, step: int) -> None:
        """Renames the damaged checkpoints that `resume` passed over."""
        for path in (self.path(later) for later in self.steps() if later > step):
            path.replace(path.with_suffix(".damaged"))
