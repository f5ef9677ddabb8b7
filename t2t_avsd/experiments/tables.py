"""A table's results as people read them, on the paper's scale (30.5), with how they were got."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.experiments.folder import claim_outputs
from t2t_avsd.experiments.markup import Grid, as_csv, as_latex, as_markdown
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.experiments.plan import Plan
from t2t_avsd.experiments.results import Cell, Result
from t2t_avsd.scoring.bootstrap import CONFIDENCE, SAMPLES
from t2t_avsd.training.validation import CRITERION

_ABOVE, _BELOW = "(+)", "(−)"
_NO_INTERVAL = (None, None)


def write_tables(plan: Plan, results: Sequence[Result], request: ExperimentRequest) -> Path:
    """Writes Markdown, LaTeX and CSV, and returns the first."""
    grids = [_grid(plan, protocol, results, request.problem) for protocol in plan.table.protocols]
    notes = [*_method(plan, results, request), *plan.table.notes]
    outputs = claim_outputs(plan, request)
    for suffix, text in {
        "csv": as_csv(_records(plan, results)),
        "tex": as_latex(plan.table.title, grids, notes),
        "md": as_markdown(plan.table.title, grids, notes),
    }.items():
        outputs[suffix].write(text)
    return outputs["md"].path


def _grid(plan: Plan, protocol: str, results: Sequence[Result], problem: str) -> Grid:
    scores, groups = plan.table.scores, dict[str, list[list[str]]]()
    for result in (result for result in results if result.protocol == protocol):
        row = plan.systems[result.system].row
        lines = groups.setdefault(row.group, [])
        lines.append([row.name, *(_text(result.cells[key]) for key in scores)])
        if plan.shows_published and row.published:
            lines.append([f"{row.name}, published", *(row.published.get(k, "") for k in scores)])
    caption = f"The {plan.table.split} split of {problem}, by the protocol {protocol}."
    return Grid(caption, ["System", *map(_heading, scores)], groups)


def _heading(score: str) -> str:
    return score.upper().replace("_", "-").replace("CIDER", "CIDEr")


def _text(cell: Cell) -> str:
    parts = [f"{100 * cell.mean:.2f}"]
    if cell.deviation is not None:
        parts.append(f"± {100 * cell.deviation:.2f}")
    if cell.interval:
        parts.append("[{:.2f}, {:.2f}]".format(*(100 * end for end in cell.interval)))
    if cell.is_significant:
        parts.append(_ABOVE if cell.difference > 0 else _BELOW)
    return " ".join(parts)


def _method(plan: Plan, results: Sequence[Result], request: ExperimentRequest) -> Iterator[str]:
    versus = " or ".join(dict.fromkeys(plan.systems[r.versus].row.name for r in results))
    if len({result.versus for result in results}) > 1:
        versus += " in the same group"
    marks = f"{_ABOVE} and {_BELOW} mark a score above or below that of {versus}"
    if plan.is_search:
        best = plan.systems[results[0].system].runs[0]
        yield (
            f"The best validation {_heading(CRITERION)} is that of --model={best.model} "
            f"--hparams_set={best.hparams_set} --hparams={best.hparams}"
        )
    if request.num_seeds > 1:
        yield (
            f"Mean ± sample standard deviation over {request.num_seeds} seeds. {marks}, by Welch's "
            f"t-test across seeds (two-sided, p < {1 - CONFIDENCE:.2g}, each score by itself)."
        )
    else:
        yield (
            f"One seed. In brackets: {CONFIDENCE:.0%} intervals from a paired bootstrap over "
            f"dialogues ({SAMPLES:,} samples). {marks}, where the interval of the difference "
            "leaves out zero. The intervals do not cover what another seed would change."
        )

    schedule = request.schedule
    training = f"Every row trained for at most {schedule.train_steps:,} steps"
    epochs = {system.hparams.train_epochs for system in plan.systems}
    if epochs != {0}:
        training += f" or {min(epochs)} epochs" if len(epochs) == 1 else " or its own train_epochs"
    training += f" with --hparams={request.hparams}." if request.hparams else "."
    if schedule.validate:
        chosen = f"best validation {_heading(CRITERION)}"
        every = f"checked every {schedule.local_eval_frequency:,} steps and at the end"
        yield f"{training} Its weights are those of its {chosen}, {every}."
    else:
        yield f"{training} Its weights are those of its last step."
    usual = DecodeHParams().as_dict().items()
    if changed := [item for item in request.decode_hparams.as_dict().items() if item not in usual]:
        yield f"Decoded with --decode_hparams={','.join(f'{n}={value}' for n, value in changed)}."


def _records(plan: Plan, results: Sequence[Result]) -> Iterator[list[object]]:
    """A line for each score of each row."""
    yield [
        *("protocol", "split", "group", "system", "score", "seeds", "mean", "deviation"),
        *("low", "high", "versus", "difference", "difference_low", "difference_high"),
        *("p_value", "significant", "published"),
    ]
    for result in results:
        row, versus = plan.systems[result.system].row, plan.systems[result.versus].row
        for key, cell in result.cells.items():
            yield [
                *(result.protocol, plan.table.split, row.group, row.name, _heading(key)),
                len(cell.seeds),
                *_scaled(cell.mean, cell.deviation, *(cell.interval or _NO_INTERVAL)),
                versus.name,
                *_scaled(cell.difference, *(cell.difference_interval or _NO_INTERVAL)),
                cell.p_value,
                cell.is_significant,
                row.published.get(key) if plan.shows_published else None,
            ]


def _scaled(*values: float | None) -> list[float | None]:
    return [None if value is None else round(100 * value, 4) for value in values]
