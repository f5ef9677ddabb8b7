"""What the experiment runner is asked to do. Each field is a flag of `t2t-avsd-experiment`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.training.options import Schedule


@dataclass(frozen=True)
class ExperimentRequest:
    experiments: Sequence[str]
    problem: str
    data_dir: Path
    output_dir: Path
    hparams: str = ""  # Overrides for every row.
    num_seeds: int = 5  # From 0.
    schedule: Schedule = field(default_factory=Schedule)
    decode_hparams: DecodeHParams = field(default_factory=DecodeHParams)
    metrics: Sequence[str] = ()  # By default, all that a table shows.
    split: str | None = None  # In place of a table's own.
    leave_out: Sequence[str] = ()  # Rows, by their folders' names.

    # In place of a search's own.
    model: str | None = None
    hparams_set: str | None = None
    hparams_range: str | None = None

    overwrite: bool = False  # Replace tables that no experiment wrote.
    keep_runs: bool = False  # Even if their model's code has changed.
