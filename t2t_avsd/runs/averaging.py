"""Averages a run's last checkpoints into a run of its own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from t2t_avsd.errors import UserError
from t2t_avsd.runs.checkpoints import write_checkpoint
from t2t_avsd.runs.progress import Progress
from t2t_avsd.runs.run import Run


def average_checkpoints(model_dir: Path, output_dir: Path, n: int, min_steps: int = 0) -> list[int]:
    """Averages up to `n` of the latest checkpoints from `min_steps` on, and returns their steps."""
    run = Run.open(model_dir)
    steps = [step for step in run.checkpoints.steps() if step >= min_steps][-n:]
    if not steps:
        raise UserError(f"{model_dir} has no checkpoint from step {min_steps} on.")
    if output_dir.exists() and any(output_dir.iterdir()):
        raise UserError(f"{output_dir} is not empty. Give a new --output_dir.")

    totals: dict[str, np.ndarray] = {}
    for path in map(run.checkpoints.path, steps):
        checkpoint = run.read(path)
        for name, weight in checkpoint.weights.items():
            totals[name] = totals.get(name, 0) + weight.astype(np.float64)
    means = {name: (total / len(steps)).astype(np.float32) for name, total in totals.items()}

    averaged = replace(run, folder=output_dir)
    checkpoint = replace(checkpoint, progress=Progress(step=steps[-1]), weights=means)
    write_checkpoint(checkpoint, averaged.checkpoints.path(steps[-1]))
    averaged.save()
    return steps
