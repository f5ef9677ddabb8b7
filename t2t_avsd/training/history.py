"""What a run records as it goes: `history.jsonl`, and the same numbers for TensorBoard."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.files import writing
from t2t_avsd.runs.progress import Progress

HISTORY_FILE = "history.jsonl"


def recorded_steps(folder: Path) -> list[int]:
    """A last line may have been cut short."""
    path = folder / HISTORY_FILE
    lines = path.read_bytes() if path.exists() else b""
    return list(map(int, re.findall(rb'"step": (\d+),', lines)))


class Events:
    """One folder of TensorBoard events."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: tf.summary.SummaryWriter | None = None

    def write(self, step: int, values: Mapping[str, float]) -> None:
        try:
            self._writer = self._writer or tf.summary.create_file_writer(str(self._folder))
            with self._writer.as_default(step):
                for name, value in values.items():
                    tf.summary.scalar(name, value)
                tf.summary.flush()
        except tf.errors.OpError as error:
            raise UserError(f"Cannot write events in {self._folder}: {error.message}") from None


class History:
    def __init__(self, folder: Path, progress: Progress) -> None:
        """Forgets the lines after the checkpoint that `progress` is from: they will come again."""
        self._path = folder / HISTORY_FILE
        self._training, self._validation = Events(folder / "train"), Events(folder / "eval")
        with writing(self._path), self._path.open("ab") as file:
            file.truncate(min(file.tell(), progress.history_bytes))

    def write(self, progress: Progress, rate: float, scores: Mapping[str, float]) -> None:
        """Adds a line, with the mean loss since the last one."""
        loss = progress.loss_sum / progress.loss_count
        line = {"step": progress.step, "turns": progress.turns, "seconds": progress.seconds}
        with writing(self._path), self._path.open("ab") as file:
            file.write(json.dumps({**line, "loss": loss, **scores}).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
            progress.history_bytes = file.tell()
        self._training.write(progress.step, {"loss": loss, "learning_rate": rate})
        if scores:
            self._validation.write(progress.step, scores)
