"""An experiment folder: the settings that all its runs share, and how processes take turns."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from t2t_avsd import formats
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.experiments.plan import UNMIXED, Plan, assignments, needed_hparams
from t2t_avsd.outputs import Output, claim
from t2t_avsd.runs.run import UNSET, Run, refuse_changes

FORMAT = 1
SETTINGS_FILE = "experiment.json"
_CHANGES_NO_ANSWER = {"keep_checkpoint_max", "batch_size", "return_beams"}


def answers_path(run: Path, split: str) -> Path:
    """It is written last, and whole, so it also marks the run as finished."""
    return run / f"answers-{split}.json"


def claim_outputs(plan: Plan, request: ExperimentRequest) -> dict[str, Output]:
    """A table's files, by their endings, and the "references" that it is scored against."""
    names = {ending: f"{plan.name}.{ending}" for ending in ("csv", "tex", "md", "json")}
    names["references"] = f"references-{plan.table.split}.json"
    return {
        key: claim(request.output_dir / name, "t2t-avsd-experiment", overwrite=request.overwrite)
        for key, name in names.items()
    }


def record_settings(request: ExperimentRequest, plans: Sequence[Plan], dataset: Dataset) -> None:
    """Writes the shared settings, or refuses any that differ from the folder's."""
    folder = request.output_dir
    if Run.exists(folder):
        raise UserError(f"{folder} is a single run. Give the experiment a folder of its own.")
    hparams = plans[0].systems[0].hparams.as_dict()
    shared = assignments(request.hparams).keys() - needed_hparams(plan.table for plan in plans)
    fields = asdict(request.schedule) | request.decode_hparams.as_dict()
    settings = {
        "problem": request.problem,
        "dataset fingerprint": dataset.fingerprint,
        **{name: value for name, value in fields.items() if name not in _CHANGES_NO_ANSWER},
        **{f"hparams {name}": hparams[name] for name in sorted(shared)},
    }
    with taking_turns(folder, "settings"):
        if stored := read_stored(folder / SETTINGS_FILE):
            own = DecodeHParams().as_dict() | stored  # An older folder lacks the newer settings.
            refuse_changes(folder, own, dict.fromkeys(stored, UNSET) | settings, UNMIXED)
        else:
            write_stored(folder / SETTINGS_FILE, settings)


def read_stored(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    if not path.exists():
        return {}
    with formats.reading(path, FORMAT) as fields:
        return fields


def write_stored(path: Path, fields: dict[str, Any]) -> None:
    formats.write(path, FORMAT, fields)


@contextlib.contextmanager
def taking_turns(folder: Path, role: str) -> Iterator[None]:
    """Waits for any other process that is in this role."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".{role}.lock"):
        yield
