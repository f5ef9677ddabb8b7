"""An evaluation as a table for people (30.5), and as JSON for programs (0.305)."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from t2t_avsd.scoring.bootstrap import CONFIDENCE, Estimate, Interval
from t2t_avsd.scoring.evaluation import Evaluation

Comparison = Sequence[dict[str, Estimate]]  # What `Evaluation.compare` gives.


def as_table(evaluation: Evaluation, comparison: Comparison | None = None) -> str:
    """A row for each score, and a column for each system."""
    systems = evaluation.systems
    answers, references = len(evaluation.targets), evaluation.references_per_answer
    heading = [
        f"Protocol {evaluation.protocol.name}: {answers:,} answer{'s' * (answers != 1)}, "
        f"{references:.3g} reference{'s' * (references != 1)} per answer",
        f"References: {evaluation.reference_file}",
    ]
    columns = [["", *(key.replace("Bleu", "BLEU").replace("_", "-") for key in systems[0].scores)]]
    footing = []
    for number, system in enumerate(systems, 1):
        cells = [f"{100 * score:.2f}" for score in system.scores.values()]
        if comparison:
            estimates = comparison[number - 1].values()
            cells = [f"{100 * e.score:.2f} {_interval(e.interval)}" for e in estimates]
        columns.append([f"System {number}", *cells])
        if comparison and number > 1:
            columns.append([f"{number} minus 1  ", *map(_difference, estimates)])
    if len(systems) > 1:
        heading += [f"System {n}: {system.path}" for n, system in enumerate(systems, 1)]
    if comparison:
        footing = [
            "",
            f"In brackets: {CONFIDENCE:.0%} intervals, from a paired bootstrap over dialogues.",
            "* The interval of the difference leaves out zero.",
        ]
    rows = list(_rows(columns))
    return "\n".join([*heading, "", *(rows if len(systems) > 1 else rows[1:]), *footing])


def as_json(evaluation: Evaluation, comparison: Comparison | None = None) -> dict[str, Any]:
    """One system's scores stand at the top. Several systems' are listed under "systems"."""
    result: dict[str, Any] = {
        "protocol": evaluation.protocol.name,
        "reference_file": str(evaluation.reference_file),
        "answers": len(evaluation.targets),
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
                "answer": system.answers[i],
                "references": target.turn.answers,
                **{key: None if math.isnan(own[i]) else own[i] for key, own in scores.items()},
            }
            lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def _interval(interval: Interval, style: str = ".2f") -> str:
    low, high = interval
    return f"[{100 * low:{style}}, {100 * high:{style}}]"


def _difference(estimate: Estimate) -> str:
    interval = _interval(estimate.difference_interval, "+.2f")
    return f"{100 * estimate.difference:+.2f} {interval} {'*' if estimate.is_significant else ' '}"


def _rows(columns: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in columns]
    for name, *cells in zip(*columns, strict=True):
        aligned = map(str.rjust, cells, widths[1:], strict=True)
        yield "   ".join([name.ljust(widths[0]), *aligned]).rstrip()
