"""Turns a request into the runs that it needs. It checks everything, and writes nothing."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from t2t_avsd import registry
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.experiments.experiment import SCORES, Row, Search, Table
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.runs.run import Run
from t2t_avsd.scoring.metrics import check_metrics
from t2t_avsd.scoring.protocols import protocol_named
from t2t_avsd.training.options import RunRequest
from t2t_avsd.training.setup import requested_run
from t2t_avsd.training.validation import CRITERION, SPLIT

MAX_POINTS, MAX_SEEDS = 1000, 100
_LONGEST_FOLDER_NAME = 200

UNMIXED = "A table never mixes settings: give the same flags as before, or a new --output_dir."


@dataclass(frozen=True)
class System:
    """A row, with all its hparams settled."""

    row: Row
    folder: Path
    hparams: HParams
    runs: list[RunRequest]  # By seed.


@dataclass(frozen=True)
class Plan:
    name: str
    table: Table  # With the scores, split and notes of this request.
    systems: list[System]
    is_search: bool
    shows_published: bool


def make_plans(request: ExperimentRequest, dataset: Dataset) -> list[Plan]:
    if not 1 <= request.num_seeds <= MAX_SEEDS:
        raise UserError(f"--num_seeds must be 1 to {MAX_SEEDS}, not {request.num_seeds}.")
    check_metrics(request.metrics)
    experiments = {name: registry.experiments[name]() for name in request.experiments}
    searches = [name for name, each in experiments.items() if isinstance(each, Search)]
    if not searches and (request.model or request.hparams_set or request.hparams_range):
        raise UserError("--model, --hparams_set and --hparams_range are for a search.")
    if searches and request.split not in (None, SPLIT):
        raise UserError(f"A search chooses on the {SPLIT} split alone: leave out --split.")

    tables = {name: _as_table(name, each, request) for name, each in experiments.items()}
    rows = [row for table in tables.values() for row in table.rows]
    for name in set(request.leave_out) - set(map(folder_name, rows)):
        raise unknown_name("row", name, set(map(folder_name, rows)))
    return [
        _plan(name, table, name in searches, request, dataset, needed_hparams(tables.values()))
        for name, table in tables.items()
    ]


def needed_hparams(tables: Iterable[Table]) -> set[str]:
    return {name for table in tables for row in table.rows for name in row.needs}


def metric_of(score: str) -> str:
    """The score Bleu_4 comes from the metric bleu."""
    return score.lower().rstrip("_1234")


def assignments(hparams: str) -> dict[str, str]:
    """`a=1, b=2` as {"a": "a=1", "b": "b=2"}."""
    parts = [part.strip() for part in hparams.split(",") if part.strip()]
    named = {part.partition("=")[0].strip(): part for part in parts}
    if len(named) < len(parts):
        raise UserError(f"An hparam is overridden twice in {hparams!r}.")
    return named


def folder_name(row: Row) -> str:
    """It says what is trained, not what the row is called, so tables share their common rows."""
    system = f"{row.model}-{row.hparams_set.removeprefix(f'{row.model}_')}"
    name = quote(",".join([system, *assignments(row.hparams).values(), *row.needs]), safe="=,")
    if len(name) <= _LONGEST_FOLDER_NAME:
        return name
    return f"{name[:_LONGEST_FOLDER_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def check_runs(system: System) -> None:
    """Refuses a row whose runs cannot start, or were started with other settings."""
    started = [run for run in system.runs if Run.exists(run.output_dir)]
    for run in started or system.runs[:1]:
        requested_run(run)
    for folder in filter(Run.exists, system.folder.glob("seed_*")):
        Run.open(folder).refuse_changes(system.hparams.as_dict(), UNMIXED)


def _as_table(name: str, experiment: object, request: ExperimentRequest) -> Table:
    if isinstance(experiment, Table):
        return experiment
    if not isinstance(experiment, Search):
        raise UserError(f"The experiment {name!r} must return a Table or a Search.")
    model = request.model or experiment.model
    hparams_set = request.hparams_set or experiment.hparams_set
    range_name = request.hparams_range or experiment.hparams_range
    points = _points(range_name, fixed=assignments(request.hparams))
    rows = [Row(point, model, hparams_set, point) for point in points]
    title = f"Search of {range_name} around {hparams_set}"
    return Table(title, rows, SPLIT, scores=(CRITERION, "METEOR", "ROUGE_L", "CIDEr"))


def _points(range_name: str, fixed: Mapping[str, str]) -> list[str]:
    """The grid, less the dimensions that --hparams fixes."""
    choices = registry.hparams_ranges[range_name]()
    if not isinstance(choices, Mapping) or not all(
        isinstance(values, Sequence) and not isinstance(values, str) and values
        for values in choices.values()
    ):
        raise UserError(f"The range {range_name!r} must return a list of values for each hparam.")
    axes = [[f"{n}={value}" for value in values] for n, values in choices.items() if n not in fixed]
    if not axes:
        raise UserError(f"--hparams leaves nothing of the range {range_name!r} to search.")
    if math.prod(map(len, axes)) > MAX_POINTS:
        raise UserError(f"The range {range_name!r} is over the limit of {MAX_POINTS:,} points.")
    return [",".join(point) for point in itertools.product(*axes)]


def _plan(
    name: str,
    table: Table,
    is_search: bool,
    request: ExperimentRequest,
    dataset: Dataset,
    needed: set[str],
) -> Plan:
    given, systems, notes = assignments(request.hparams), [], list(table.notes)
    for row in table.rows:
        if lacking := ",".join(f"{need}=VALUE" for need in row.needs if need not in given):
            notes.append(f"{_label(row)} is left out: it needs --hparams={lacking}.")
        elif folder_name(row) in request.leave_out:
            notes.append(f"{_label(row)} is left out by --leave_out.")
        else:
            own = {n: text for n, text in given.items() if n in row.needs or n not in needed}
            systems.append(_system(row, own, request))
    if not systems:
        raise UserError(" ".join([f"The experiment {name!r} has no row to run.", *notes]))
    for first, second in itertools.combinations(systems, 2):
        alike = (first.row.model, first.hparams) == (second.row.model, second.hparams)
        if alike and first.row.group == second.row.group:
            raise UserError(
                f"{_label(first.row)} and {_label(second.row)} would be the same system. "
                "--hparams may not set what tells the rows apart."
            )

    for protocol in table.protocols:
        protocol_named(protocol)
    for score in set(table.scores) - set(SCORES):
        raise unknown_name("score", score, SCORES)
    if table.versus and table.versus not in (row.name for row in table.rows):
        raise unknown_name("row", table.versus, {row.name for row in table.rows})
    scores = [s for s in table.scores if not request.metrics or metric_of(s) in request.metrics]
    if not scores or (is_search and CRITERION not in scores):
        raise UserError(f"The experiment {name!r} needs {metric_of(table.scores[0])} in --metrics.")
    split = request.split or table.split
    if not all(turn.answers for dialogue in dataset.dialogues(split) for turn in dialogue.turns):
        raise UserError(
            f"The {split} split of {dataset.problem} has undisclosed answers, so it cannot be "
            "scored here. Give another --split."
        )

    is_published = table.is_published_on
    shows_published = bool(is_published and split == table.split and is_published(dataset))
    if not shows_published and any(row.published for row in table.rows):
        notes.append("The published figures are left out: they were measured on other data.")
    table = replace(table, scores=scores, split=split, notes=notes)
    return Plan(name, table, systems, is_search, shows_published)


def _system(row: Row, given: Mapping[str, str], request: ExperimentRequest) -> System:
    overrides = ",".join({**assignments(row.hparams), **given}.values())
    try:
        hparams = registry.hparams_sets[row.hparams_set]().override(overrides).completed()
    except UserError as error:
        raise UserError(f"{_label(row)}: {error}") from None
    folder = request.output_dir / folder_name(row)
    names = request.problem, row.model, row.hparams_set
    runs = [
        RunRequest(folder / f"seed_{seed}", *names, overrides, request.data_dir, seed)
        for seed in range(request.num_seeds)
    ]
    return System(row, folder, hparams, runs)


def _label(row: Row) -> str:
    return f"{row.name} ({row.group})" if row.group else row.name
