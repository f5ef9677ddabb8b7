"""What the trainer is asked to do. Each field is a flag of `t2t-avsd-trainer`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunRequest:
    """Which run to start or resume. On resuming, whatever is left out is the run's own."""

    output_dir: Path
    problem: str | None = None
    model: str | None = None
    hparams_set: str | None = None
    hparams: str = ""
    data_dir: Path | None = None
    random_seed: int | None = None
    warm_start_from: Path | None = None


@dataclass(frozen=True)
class Schedule:
    """How long to train, and how often to save and validate."""

    validate: bool = True
    train_steps: int = 100_000  # In all, as in section 4.2.
    local_eval_frequency: int = 1000
    keep_checkpoint_max: int = 8
    eval_early_stopping_steps: int = 5000  # Steps with no better BLEU-4. 0 never stops early.
