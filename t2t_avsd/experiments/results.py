"""Scores a finished table's answers, and tests each row against its group's chosen one."""

import hashlib
import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue_files import dialogues_text
from t2t_avsd.errors import UserError
from t2t_avsd.experiments.folder import FORMAT, answers_path, claim_outputs, read_stored
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.experiments.plan import Plan, metric_of
from t2t_avsd.experiments.significance import welch_p_value
from t2t_avsd.scoring.bootstrap import CONFIDENCE, LEAST_DIFFERENCE, Estimate
from t2t_avsd.scoring.evaluation import Evaluation, score_files
from t2t_avsd.training.validation import CRITERION


@dataclass(frozen=True)
class Cell:
    """One score of one row, on coco-caption's scale."""

    seeds: list[float]
    mean: float
    difference: float  # From the row that it is tested against.
    is_significant: bool
    # With several seeds.
    deviation: float | None = None
    p_value: float | None = None
    # With one.
    interval: Sequence[float] | None = None
    difference_interval: Sequence[float] | None = None


@dataclass(frozen=True)
class Result:
    """One row under one protocol."""

    protocol: str
    system: int  # Its place in the plan,
    versus: int  # and that of the row that it is tested against.
    cells: dict[str, Cell]  # By score.


def measure(plan: Plan, dataset: Dataset, request: ExperimentRequest) -> list[Result]:
    """In the order of the table. They are kept, and used again while the answers are the same."""
    table, outputs = plan.table, claim_outputs(plan, request)
    kept, references = outputs["json"], outputs["references"]
    references.write(dialogues_text(dataset.dialogues(table.split)))
    files = [answers_path(run.output_dir, table.split) for s in plan.systems for run in s.runs]
    rows = [[system.folder.name, system.row.group, system.row.name] for system in plan.systems]
    digest = hashlib.sha256(repr((rows, table.versus, table.protocols, table.scores)).encode())
    for file in files:
        digest.update(file.read_bytes())
    stored = read_stored(kept.path) if kept.is_ours else {}
    if stored.get("digest") == digest.hexdigest():
        return [
            Result(**fields | {"cells": {key: Cell(**c) for key, c in fields["cells"].items()}})
            for fields in stored["results"]
        ]

    results = []
    for protocol in table.protocols:
        print(f"Scoring {plan.name} by {protocol}.", file=sys.stderr)
        evaluation = score_files(
            files, references.path, protocol, set(map(metric_of, table.scores))
        )
        for note in evaluation.notes:
            print(f"Note: {note}", file=sys.stderr)
        if absent := [key for key in table.scores if key not in evaluation.systems[0].scores]:
            raise UserError(
                f"{plan.name} lacks {', '.join(absent)}. The runs are kept: run again, or leave "
                "it out of --metrics."
            )
        results += _compare(plan, evaluation)
    fields = {"digest": digest.hexdigest(), "systems": rows, "results": list(map(asdict, results))}
    kept.write(json.dumps({"format": FORMAT, **fields}, indent=2) + "\n")
    return results


def _compare(plan: Plan, evaluation: Evaluation) -> list[Result]:
    rows, seeds = [system.row for system in plan.systems], len(plan.systems[0].runs)
    scored = [evaluation.systems[n * seeds : (n + 1) * seeds] for n in range(len(rows))]

    def over_seeds(number: int, key: str) -> list[float]:
        return [system.scores[key] for system in scored[number]]

    results = []
    for group in dict.fromkeys(row.group for row in rows):
        members = [number for number, row in enumerate(rows) if row.group == group]
        if plan.is_search:
            members.sort(key=lambda number: -statistics.mean(over_seeds(number, CRITERION)))
        versus = next((n for n in members if rows[n].name == plan.table.versus), members[0])
        if seeds == 1:
            order = list(dict.fromkeys([versus, *members]))
            compared = replace(evaluation, systems=[scored[n][0] for n in order]).compare()
            estimates = dict(zip(order, compared, strict=True))
        for number in members:
            cells = {
                key: _from_bootstrap(estimates[number][key])
                if seeds == 1
                else _from_seeds(over_seeds(number, key), over_seeds(versus, key))
                for key in plan.table.scores
            }
            results.append(Result(evaluation.protocol.name, number, versus, cells))
    return results


def _from_seeds(own: list[float], other: list[float]) -> Cell:
    mean, p_value = statistics.mean(own), welch_p_value(own, other)
    difference = mean - statistics.mean(other)
    is_significant = p_value < 1 - CONFIDENCE and abs(difference) >= LEAST_DIFFERENCE
    return Cell(own, mean, difference, is_significant, statistics.stdev(own), p_value)


def _from_bootstrap(estimate: Estimate) -> Cell:
    return Cell(
        [estimate.score],
        estimate.score,
        estimate.difference,
        estimate.is_significant,
        interval=estimate.interval,
        difference_interval=estimate.difference_interval,
    )
