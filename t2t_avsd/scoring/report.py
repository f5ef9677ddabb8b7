"""An evaluation as a table for people (30.5), and as JSON for programs (0.305)."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import starmap
from typing import Any

from t2t_avsd.scoring.bootstrap import CONFIDENCE, Estimate, Interval
from t2t_avsd.scoring.choices import MEAN_RANK
from t2t_avsd.scoring.evaluation import Evaluation

Comparison = Sequence[dict[str, Estimate]]  # What `Evaluation.compare` gives.


def label(key: str) -> str:
    return "Mean rank" if key == MEAN_RANK else key.replace("Bleu", "BLEU").replace("_", "-")


def scale(key: str) -> int:
    """What a table multiplies the score by."""
    return 1 if key == MEAN_RANK else 100


def as_table(evaluation: Evaluation, comparison: Comparison | None = None) -> str:
    """A row for each score, and a column for each system."""
    systems = evaluation.systems
    answers, references = len(evaluation.targets), evaluation.references_per_answer
    part = f" (a subset of {evaluation.subset_of:,})" if evaluation.subset_of else ""
    heading = [
        f"Protocol {evaluation.protocol.name}: {answers:,} answer{'s' * (answers != 1)}{part}, "
        f"{references:.3g} reference{'s' * (references != 1)} per answer",
        f"References: {evaluation.reference_file}",
    ]
    columns = [["", *map(label, systems[0].scores)]]
    footing = []
    for number, system in enumerate(systems, 1):
        cells = [f"{scale(key) * score:.2f}" for key, score in system.scores.items()]
        if comparison:
            estimates = [(e, scale(key)) for key, e in comparison[number - 1].items()]
            cells = [f"{by * e.score:.2f} {_interval(e.interval, by)}" for e, by in estimates]
        columns.append([f"System {number}", *cells])
        if comparison and number > 1:
            columns.append([f"{number} minus 1  ", *starmap(_difference, estimates)])
    if len(systems) > 1:
        heading += [f"System {n}: {system.path}" for n, system in enumerate(systems, 1)]
    if comparison:
        footing = [
            "",
            f"In brackets: {CONFIDENCE:.0%} intervals, from a paired bootstrap over videos.",
            "* The interval of the difference leaves out zero.",
        ]
    rows = list(aligned_rows(columns))
    return "\n".join([*heading, "", *(rows if len(systems) > 1 else rows[1:]), *footing])


def as_json(evaluation: Evaluation, comparison: Comparison | None = None) -> dict[str, Any]:
    """One system's scores stand at the top. Several systems' are listed under "systems"."""
    result: dict[str, Any] = {
        "protocol": evaluation.protocol.name,
        "reference_file": str(evaluation.reference_file),
        "answers": len(evaluation.targets),
        "subset_of": evaluation.subset_of,
        "references_per_answer": evaluation.references_per_answer,
        "tokenized": evaluation.tokenized,
        "notes": evaluation.notes,
    }
    if len(evaluation.systems) == 1:
        return result | evaluation.systems[0].scores
    result["systems"] = [{"hypotheses": str(s.path), **s.scores} for s in evaluation.systems]
    for system, estimates in zip(result["systems"], comparison or (), strict=False):
        system["bootstrap"] = {key: asdict(estimate) for key, estimate in estimates.items()}
    return result


def as_answer_lines(evaluation: Evaluation) -> str:
    """JSON Lines: one line for each answer of each system."""
    lines = []
    for system in evaluation.systems:
        scores = {key: values.tolist() for key, values in system.answer_scores().items()}
        for i, target in enumerate(evaluation.targets):
            record = {
                "hypotheses": str(system.path),
                "protocol": evaluation.protocol.name,
                "reference_file": str(evaluation.reference_file),
                "image_id": target.video_id,
                "turn": target.number,
                "question": target.turn.question,
                "answer": system.answers[i],
                "references": target.turn.answers,
                **{key: None if math.isnan(own[i]) else own[i] for key, own in scores.items()},
            }
            lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def _interval(interval: Interval, by: int, style: str = ".2f") -> str:
    low, high = interval
    return f"[{by * low:{style}}, {by * high:{style}}]"


def _difference(estimate: Estimate, by: int) -> str:
    interval = _interval(estimate.difference_interval, by, "+.2f")
    return f"{by * estimate.difference:+.2f} {interval} {'*' if estimate.is_significant else ' '}"


def aligned_rows(columns: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in columns]
    for name, *cells in zip(*columns, strict=True):
        aligned = map(str.rjust, cells, widths[1:], strict=True)
        yield "   ".join([name.ljust(widths[0]), *aligned]).rstrip()
