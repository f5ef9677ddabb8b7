"""Turns a request into a run: a new one, or the one in the folder with any allowed changes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from t2t_avsd import registry
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.hparams import AtMost, HParams
from t2t_avsd.runs.checkpoints import Checkpoints
from t2t_avsd.runs.run import HPARAMS_FILE, VOCABULARY_FILE, Description, Run, lock_path
from t2t_avsd.training.history import HISTORY_FILE
from t2t_avsd.training.options import RunRequest, Schedule

DEFAULT_SEED = 0
_START_ANEW = "That cannot change, so give a new --output_dir."
_STEPS_PER_WARMUP_STEP = 5  # At least, where the warm-up is a default.


def requested_run(request: RunRequest) -> tuple[Run, Dataset]:
    """Checks everything, and writes nothing."""
    folder = request.output_dir
    if Run.exists(folder):
        return _resumed(Run.open(folder), request)
    checkpoints = Checkpoints(folder)
    files = [checkpoints.best, folder / HISTORY_FILE]
    if not lock_path(folder, "trainer").exists():  # Or these are of a start that was cut short.
        files += [folder / HPARAMS_FILE, folder / VOCABULARY_FILE]
    if checkpoints.steps() or any(map(Path.exists, files)):
        raise UserError(f"{folder} has a run's files but no run.json. Give a new --output_dir.")
    return _new(request)


def _new(request: RunRequest) -> tuple[Run, Dataset]:
    if not (request.problem and request.model and request.hparams_set and request.data_dir):
        raise UserError("A new run needs --problem, --model, --hparams_set and --data_dir.")
    model_class = registry.models[request.model]
    hparams = _named_hparams(request.model, request.hparams_set).override(request.hparams)
    dataset = Dataset.open(request.problem, request.data_dir)
    hparams = hparams.completed()
    description = Description(
        problem=request.problem,
        model=request.model,
        hparams_set=request.hparams_set,
        streams=model_class.choose_streams(hparams, dataset.streams),
        data_dir=str(request.data_dir.resolve()),
        fingerprint=dataset.fingerprint,
        random_seed=request.random_seed or DEFAULT_SEED,
        warm_start_from=_resolved(request.warm_start_from),
        changes=[],
    )
    vocabulary = model_class.new_vocabulary(hparams, dataset.word_counts())
    return Run(request.output_dir, description, hparams, vocabulary), dataset


def _resumed(run: Run, request: RunRequest) -> tuple[Run, Dataset]:
    """The run's own hparams give way to a set that is named, and both to the overrides."""
    description = run.description
    wanted = {name: getattr(request, name) for name in ("problem", "model", "random_seed")}
    source, own_source = _resolved(request.warm_start_from), description.warm_start_from
    if source and not run.checkpoints.steps():
        description = replace(description, warm_start_from=source)
    elif source and Path(source).name != Path(own_source or "").name:  # Both may have moved.
        wanted["warm_start_from"] = source
    run.refuse_changes(wanted, _START_ANEW)

    hparams, hparams_set = run.hparams, request.hparams_set or description.hparams_set
    if request.hparams_set:
        hparams = _named_hparams(description.model, hparams_set)
    elif description.fitted_warmup_steps is not None:
        hparams = hparams.replace(warmup_steps=AtMost(hparams.warmup_steps))
    hparams = hparams.override(request.hparams).completed(run.hparams)
    if not isinstance(hparams.warmup_steps, AtMost):
        description = replace(description, fitted_warmup_steps=None)
    run.refuse_changes(hparams.network(), _START_ANEW)

    data_dir = request.data_dir or Path(description.data_dir)
    dataset = Dataset.open(description.problem, data_dir)
    if dataset.fingerprint != description.fingerprint:
        raise UserError(
            f"{dataset.folder} is not the dataset that {run.folder} was trained on. "
            f"To go on with it, give a new --output_dir and --warm_start_from={run.folder}."
        )
    description = replace(description, hparams_set=hparams_set, data_dir=_resolved(data_dir))
    return replace(run, description=description, hparams=hparams), dataset


def stored_schedule(folder: Path) -> Schedule:
    """The schedule that a run was last trained by, or the default for a new one."""
    return Schedule(**Run.open(folder).description.schedule) if Run.exists(folder) else Schedule()


def with_warmup_fitted(run: Run, steps: int) -> Run:
    """For a run that is about to take the first of its `steps`."""
    default, most = run.hparams.warmup_steps, steps // _STEPS_PER_WARMUP_STEP
    fitted = most if isinstance(default, AtMost) and most < default else None
    return replace(run, description=replace(run.description, fitted_warmup_steps=fitted))


def with_changes_recorded(run: Run, step: int, schedule: Schedule) -> Run:
    """Adds to the description the schedule, and each hparam that differs from the folder's."""
    run = replace(run, description=replace(run.description, schedule=asdict(schedule)))
    if not Run.exists(run.folder):
        return run
    old = Run.open(run.folder).recipe.as_dict()
    changes = [
        {"step": step, "name": name, "old": old[name], "new": value}
        for name, value in run.recipe.as_dict().items()
        if value != old[name]
    ]
    description = replace(run.description, changes=[*run.description.changes, *changes])
    return replace(run, description=description)


def _named_hparams(model: str, hparams_set: str) -> HParams:
    hparams = registry.hparams_sets[hparams_set]()
    if type(hparams) is not registry.models[model].hparams_class:
        raise UserError(f"The set {hparams_set!r} is not for the model {model!r}.")
    return hparams


def _resolved(path: Path | None) -> Any:
    return path and str(path.resolve())
