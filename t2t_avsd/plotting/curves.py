"""Learning curves, from the history of runs or of whole experiments."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.plotting.canvas import WIDTH, shortened, styled
from t2t_avsd.training.history import HISTORY_FILE

History = list[dict[str, float]]

X_AXES = {"step": "Step", "turns": "Turns trained", "seconds": "Training time (s)"}
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
_PANELS = {
    "loss": ("Training loss", 1),
    "Bleu_4": ("Validation BLEU-4", 100),
    "CIDEr": ("Validation CIDEr", 100),
}


def read_histories(folders: Sequence[Path]) -> dict[str, list[History]]:
    """By label. A folder is a run, an experiment's row with its seeds, or a whole experiment."""
    files: dict[Path, list[Path]] = {}
    for folder in dict.fromkeys(map(Path.resolve, folders)):
        found = {folder: [folder / HISTORY_FILE]} if (folder / HISTORY_FILE).exists() else {}
        for pattern in ("seed_*", "*/seed_*"):
            for file in sorted(folder.glob(f"{pattern}/{HISTORY_FILE}")):
                found.setdefault(file.parents[1], []).append(file)
        if not any(file.stat().st_size for own in found.values() for file in own):
            raise UserError(f"{folder} has no {HISTORY_FILE} with a line in it yet.")
        files |= found
    shared = os.path.commonpath([folder.parent for folder in files])
    return {str(folder.relative_to(shared)): list(map(_read, own)) for folder, own in files.items()}


@styled()
def curves_figure(histories: Mapping[str, Sequence[History]], x_axis: str = "step") -> Figure:
    """A colour for each label, and a line for each of its runs."""
    if x_axis not in X_AXES:
        raise unknown_name("x axis", x_axis, X_AXES)
    recorded = {key for runs in histories.values() for run in runs for line in run for key in line}
    keys = [key for key in _PANELS if key in recorded]
    labels = [shortened(label, 100) for label in histories]
    columns = max(1, min(len(labels), 100 // (max(map(len, labels)) + 8)))
    figure = Figure((WIDTH, 2.2 + 0.17 * -(-len(labels) // columns)))
    panels = figure.subplots(1, len(keys), sharex=True, squeeze=False)[0]
    colours = [colormaps["tab10"](number) for number in range(10)]
    looks = itertools.cycle(itertools.product(_DASHES, colours))

    handles = []
    for runs, (dashes, colour) in zip(histories.values(), looks, strict=False):
        handles.append(Line2D([], [], color=colour, linestyle=dashes))
        for run, (axes, key) in itertools.product(runs, zip(panels, keys, strict=True)):
            lines = [line for line in run if key in line]
            axes.plot(
                [line[x_axis] for line in lines],
                [_PANELS[key][1] * line[key] for line in lines],
                color=colour,
                linestyle=dashes,
                linewidth=1.3 if len(runs) == 1 else 0.8,
                marker="o" if len(lines) <= 30 else None,
                markersize=2.5,
            )
    for axes, key in zip(panels, keys, strict=True):
        axes.set(title=_PANELS[key][0], xlabel=X_AXES[x_axis], xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(color="#e5e5e5", linewidth=0.5)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    return figure


def _read(path: Path) -> History:
    *lines, _still_being_written = path.read_bytes().split(b"\n")
    try:
        history = [{k: float(v) for k, v in dict(json.loads(line)).items()} for line in lines]
        if not all(line.keys() >= {*X_AXES, "loss"} for line in history):
            raise ValueError(f"each line needs {', '.join(X_AXES)} and loss")
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}).") from None
    return history
