"""Averages a run's last checkpoints into a run of its own."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from t2t_avsd.errors import UserError
from t2t_avsd.outputs import Output, claim
from t2t_avsd.runs.checkpoints import write_checkpoint
from t2t_avsd.runs.progress import Progress
from t2t_avsd.runs.run import DESCRIPTION_FILE, Run

_WRITER = "t2t-avsd-avg-all"


def average_checkpoints(
    model_dir: Path, output_dir: Path, n: int, min_steps: int = 0, overwrite: bool = False
) -> list[int]:
    """Averages up to `n` of the latest checkpoints from `min_steps` on, and returns their steps."""
    run = Run.open(model_dir)
    steps = [step for step in run.checkpoints.steps() if step >= min_steps][-n:]
    if not steps:
        raise UserError(f"{model_dir} has no checkpoint from step {min_steps} on.")
    if output_dir.exists() and output_dir.samefile(model_dir):
        raise UserError(f"{output_dir} is the run to average. Give another --output_dir.")
    averaged = replace(run, folder=output_dir)
    weights_path = averaged.checkpoints.path(steps[-1])
    # Any other checkpoint would be answered from in place of the average.
    earlier = [
        Output(path, _WRITER)
        for path in [averaged.checkpoints.best, *output_dir.glob("model.ckpt-*.npz")]
        if path.exists() and path != weights_path
    ]
    for output in earlier:
        if not output.is_ours:
            raise UserError(f"{output.path} is another run's. Give a new --output_dir.")
    with tempfile.TemporaryDirectory() as folder:
        replace(run, folder=Path(folder)).save()
        files = {output_dir / path.name: path.read_bytes() for path in Path(folder).iterdir()}
    inputs = list(model_dir.iterdir())
    outputs = {
        path: claim(path, _WRITER, inputs=filter(Path.is_file, inputs), overwrite=overwrite)
        for path in [weights_path, *files]
    }

    totals: dict[str, np.ndarray] = {}
    for path in map(run.checkpoints.path, steps):
        checkpoint = run.read(path)
        for name, weight in checkpoint.weights.items():
            totals[name] = totals.get(name, 0) + weight.astype(np.float64)
    means = {name: (total / len(steps)).astype(np.float32) for name, total in totals.items()}

    checkpoint = replace(checkpoint, progress=Progress(step=steps[-1]), weights=means)
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(checkpoint, Path(folder, weights_path.name))
        files[weights_path] = Path(folder, weights_path.name).read_bytes()
    # Until the description is there, the folder is not a run.
    for path in sorted(files, key=lambda path: path.name == DESCRIPTION_FILE):
        outputs[path].write(files[path])
    for output in earlier:
        output.discard()
    return steps
