"""The trainer's progress bar: epoch, turns seen, loss, turns a second and time left."""

import sys
import time

from tqdm import tqdm

from t2t_avsd.runs.progress import Progress

_LOG_SECONDS = 30  # Between lines, where the output is a file and not a terminal.


class ProgressBar:
    def __init__(self, progress: Progress, last_step: int, shown: bool) -> None:
        self._progress, self._last_step = progress, last_step
        self._logs = shown and not sys.stderr.isatty()
        self._bar = tqdm(
            initial=progress.step,
            total=max(last_step, progress.step),
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            dynamic_ncols=True,
            leave=False,
            disable=self._logs or not shown,
        )
        self._first: tuple[int, int, float] | None = None
        self._next_log = 0.0

    def show(self, epochs: float) -> None:
        """Call after each step. The first one traces the model, so the speed leaves it out."""
        progress = self._progress
        if self._first is None:
            self._first = progress.step, progress.turns, progress.seconds
            return
        step, turns, seconds = self._first
        seconds = progress.seconds - seconds
        last_step = max(self._last_step, progress.step)
        left = (last_step - progress.step) * seconds / (progress.step - step)
        text = (
            f"Step {progress.step}/{last_step}, epoch {epochs:.1f}, {progress.turns:,} turns, "
            f"loss {progress.loss_sum / progress.loss_count:.3f}, "
            f"{(progress.turns - turns) / seconds:,.0f} turns/s, {tqdm.format_interval(left)} left"
        )
        self._bar.total = last_step
        self._bar.set_description_str(text, refresh=False)
        self._bar.update(progress.step - self._bar.n)
        if self._logs and time.monotonic() > self._next_log:
            print(text, file=sys.stderr)
            self._next_log = time.monotonic() + _LOG_SECONDS

    def close(self) -> None:
        self._bar.close()
