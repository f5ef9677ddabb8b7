"""How far a run has come: all that resuming needs besides the weights and the optimiser."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    step: int = 0
    epoch: int = 0  # Whole passes over the data.
    position: int = 0  # Dialogues of the current pass.
    turns: int = 0
    seconds: float = 0.0  # Spent training, without validating or saving.
    loss_scale: float = 1.0

    # What the next line of history.jsonl will average.
    loss_sum: float = 0.0
    loss_count: float = 0.0
    history_bytes: int = 0  # That file's size at this step.

    settled_step: int = 0  # The last step whose validation, if one was due, is done.
    best_step: int = 0
    best_score: float | None = None  # Validation BLEU-4.
    saved_steps: list[int] = field(default_factory=list)  # The checkpoints that are ours to prune.
