"""The training loop: steps, validation, early stopping, saving and exact resuming."""

import contextlib
import itertools
import math
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
from tqdm import tqdm

from t2t_avsd.data.dataset import Dataset, DatasetChangedError
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.hardware import memory_advice, tensor_float_32, training_compute
from t2t_avsd.runs.checkpoints import Checkpoint
from t2t_avsd.runs.progress import Progress
from t2t_avsd.runs.run import Run, exclusively
from t2t_avsd.threads import map_ahead
from t2t_avsd.training.cluster import Cluster, watching_workers
from t2t_avsd.training.feed import Feed, StepInput
from t2t_avsd.training.history import History, recorded_steps
from t2t_avsd.training.learner import Learner
from t2t_avsd.training.optimizer import learning_rate
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.progress_bar import ProgressBar
from t2t_avsd.training.setup import (
    requested_run,
    stored_schedule,
    with_changes_recorded,
    with_warmup_fitted,
)
from t2t_avsd.training.signals import deferred_signals
from t2t_avsd.training.validation import CRITERION, Validator, can_validate, describe_scores
from t2t_avsd.training.warm_start import warm_start

HISTORY_FREQUENCY = 100
# float16 only. The loss is a sum over a step's tokens, so it starts out large already.
_LOSS_SCALE_LIMITS, _LOSS_SCALE_GROWTH_STEPS = (2.0**-10, 2.0**8), 1000


@dataclass(frozen=True)
class Outcome:
    progress: Progress
    reason: str  # Why training ended.
    signal_number: int | None = None  # The signal that ended it, if one did.


def train(
    request: RunRequest, schedule: Schedule | None = None, cluster: Cluster | None = None
) -> Outcome:
    """Starts or resumes the run in `request.output_dir`."""
    cluster = cluster or Cluster.create()
    requested_run(request)  # A mistaken request leaves no folder behind.
    schedule = schedule or stored_schedule(request.output_dir)
    lock = exclusively(request.output_dir, "trainer")
    with lock if cluster.is_chief else contextlib.nullcontext(), watching_workers():
        return Trainer(*requested_run(request), schedule, cluster).train()


class Trainer:
    """Every worker runs this same loop. The chief alone validates, writes and reports."""

    def __init__(self, run: Run, dataset: Dataset, schedule: Schedule, cluster: Cluster) -> None:
        self._run, self._schedule, self._cluster = run, schedule, cluster
        description, hparams = run.description, run.hparams
        self._feed = Feed(dataset, description.streams, hparams, description.random_seed, cluster)
        self._validates = schedule.validate and can_validate(dataset)
        self._validator = Validator(run, dataset) if self._validates and cluster.is_chief else None

        compute = training_compute(hparams.precision, cluster.on_gpu)
        self._allows_tf32 = compute.policy != "float32"
        keras.utils.set_random_seed(description.random_seed)
        with cluster.strategy.scope():
            self._model = run.untrained_model(compute)
        self._model.check(dataset.dialogues("train"), for_training=True)
        self._learner = Learner(self._model, cluster)
        self._say(
            f"{description.model} on {description.problem}: "
            f"{self._model.count_params():,} weights, {run.vocabulary.size:,} words, "
            f"{compute.policy}, {cluster.replicas} x {'GPU' if cluster.on_gpu else 'CPU'}."
        )
        if schedule.validate and not self._validates:
            self._say("There is no answered validation split, so training cannot stop early.")

        self._progress = progress = self._restore()
        if not progress.step:
            self._fit_warmup()
        self._recipe = self._run.recipe
        self._scales_loss = hparams.precision == "float16"
        if not (self._scales_loss and progress.step):
            progress.loss_scale = _LOSS_SCALE_LIMITS[1] if self._scales_loss else 1.0
        if cluster.from_chief(progress.step) != progress.step:
            raise UserError(f"This worker's {run.folder} is not the chief's. They must share it.")
        if cluster.is_chief:
            self._open_folder()

    def train(self) -> Outcome:
        progress = self._progress
        steps = self._feed.steps(progress.step, progress.epoch, progress.position)
        inputs = map_ahead(next, itertools.repeat(steps), threads=1)
        bar = ProgressBar(progress, self._last_step(), shown=self._cluster.is_chief)
        with deferred_signals() as signals, contextlib.closing(inputs), contextlib.closing(bar):
            while True:
                self._settle()
                if reason := self._reason_to_end():
                    return Outcome(progress, reason, signals[0] if signals else None)
                started = time.perf_counter()
                with (
                    memory_advice("Raise accumulation_steps, or lower batch_size."),
                    tensor_float_32(self._allows_tf32),
                    self._saving_if_the_data_change(),
                ):
                    stopping = self._step(next(inputs), stop=bool(signals))
                progress.seconds += time.perf_counter() - started
                bar.show(self._feed.epochs(progress))
                if stopping:
                    self._save()
                    number = signals[0] if signals else signal.SIGTERM  # Or another worker's.
                    return Outcome(progress, "it was interrupted", number)

    def _restore(self) -> Progress:
        run = self._run
        checkpoint, faults = run.checkpoints.resume()
        if checkpoint is None:
            self._refuse_to_start_again()
            self._model.initialize()
            if run.description.warm_start_from:
                self._say(*warm_start(self._model, Path(run.description.warm_start_from)))
            return Progress()
        path = run.checkpoints.path(checkpoint.progress.step)
        checkpoint.check_fits(run.identity, run.hparams, path)
        if not checkpoint.optimizer:
            raise UserError(
                f"{path} holds weights alone, as an average does. To train on from it, "
                f"give a new --output_dir and --warm_start_from={run.folder}."
            )
        self._model.write_weights(checkpoint.weights, str(path))
        self._learner.optimizer.write_state(checkpoint.optimizer)
        self._say(*faults, f"Resuming from {path}.")
        return checkpoint.progress

    def _refuse_to_start_again(self) -> None:
        """Only a run that was stopped before its first save has nothing to lose by it."""
        folder, has_best = self._run.folder, self._run.checkpoints.best.exists()
        schedule = stored_schedule(folder)
        first_save = min(schedule.local_eval_frequency, schedule.train_steps)
        steps = recorded_steps(folder)
        if has_best or any(step >= first_save or step % HISTORY_FREQUENCY for step in steps):
            advice = f" and, to train on from its best.npz, --warm_start_from={folder}"
            raise UserError(
                f"{folder} has been trained, but has no model.ckpt-STEP.npz left to resume from. "
                f"Give a new --output_dir{advice if has_best else ''}."
            )

    def _fit_warmup(self) -> None:
        steps = self._last_step()
        self._run = with_warmup_fitted(self._run, steps)
        if (fitted := self._run.description.fitted_warmup_steps) is not None:
            self._say(f"The run has about {steps} steps, so warmup_steps is {fitted}.")

    def _open_folder(self) -> None:
        run = with_changes_recorded(self._run, self._progress.step, self._schedule)
        for change in run.description.changes[len(self._run.description.changes) :]:
            self._say("From step {step}, {name} is {new}, not {old}.".format(**change))
        run.save()
        run.checkpoints.set_aside_after(self._progress.step)
        self._history = History(run.folder, self._progress)

    @contextlib.contextmanager
    def _saving_if_the_data_change(self) -> Iterator[None]:
        try:
            yield
        except DatasetChangedError:  # The steps so far are good.
            if self._cluster.is_chief and self._progress.step:
                self._run.checkpoints.save(self._checkpoint(), self._schedule.keep_checkpoint_max)
            raise

    def _step(self, inputs: StepInput, stop: bool) -> bool:
        """Takes a step, and returns whether any worker has asked to stop after it."""
        progress, (smallest, largest) = self._progress, _LOSS_SCALE_LIMITS
        while True:
            totals = self._learner.totals(inputs.passes, progress.loss_scale, stop)
            if self._learner.update(totals, progress.loss_scale, self._rate(), progress.step + 1):
                break
            if not self._scales_loss or progress.loss_scale <= smallest:
                raise UserError(
                    f"The loss or its gradient is not finite at step {progress.step + 1}. The "
                    "checkpoints are untouched: resume with a lower learning_rate, or in float32."
                )
            progress.loss_scale /= 2  # float16 overflowed: take the same step again.
        progress.step += 1
        progress.epoch, progress.position = inputs.epoch, inputs.position
        progress.turns += round(float(totals.turns))
        progress.loss_sum += float(totals.loss)
        progress.loss_count += float(totals.tokens)
        if self._scales_loss and progress.step % _LOSS_SCALE_GROWTH_STEPS == 0:
            progress.loss_scale = min(2 * progress.loss_scale, largest)
        return bool(totals.stop_requests)

    def _settle(self) -> None:
        """Does whatever is due at this step, unless it was done before the run was resumed."""
        progress = self._progress
        if progress.settled_step == progress.step:
            return
        saves = progress.step % self._schedule.local_eval_frequency == 0 or self._reached_limit()
        if saves and (self._validates or progress.step <= self._schedule.local_eval_frequency):
            # A kill then loses no step to a validation, and leaves no history that looks like
            # that of a run whose checkpoints were removed.
            self._save()
        scores = self._validate() if saves and self._validates else {}
        if saves or progress.step % HISTORY_FREQUENCY == 0:
            if self._cluster.is_chief:
                self._history.write(progress, self._rate(), scores)
            progress.loss_sum = progress.loss_count = 0.0
        progress.settled_step = progress.step
        if saves:
            self._save()

    def _validate(self) -> dict[str, float]:
        progress, scores = self._progress, {CRITERION: math.nan}
        if self._validator:
            checkpoint = self._checkpoint()
            scores = self._validator.scores(checkpoint)
            self._run.checkpoints.offer_best(checkpoint, scores[CRITERION])
            self._say(describe_scores(progress.step, scores))
        score = self._cluster.from_chief(scores[CRITERION])
        if progress.best_score is None or score > progress.best_score:
            progress.best_step, progress.best_score = progress.step, score
        return scores

    def _reached_limit(self) -> str:
        epochs = self._run.hparams.train_epochs
        if self._progress.step >= self._schedule.train_steps:
            return f"--train_steps is {self._schedule.train_steps}"
        return f"train_epochs is {epochs}" if 0 < epochs <= self._progress.epoch else ""

    def _reason_to_end(self) -> str:
        progress, schedule = self._progress, self._schedule
        patience = schedule.eval_early_stopping_steps
        just_validated = self._validates and progress.step % schedule.local_eval_frequency == 0
        has_waited = (
            progress.best_score is not None and progress.step - progress.best_step >= patience
        )
        if patience and just_validated and has_waited:
            return f"BLEU-4 has not risen since step {progress.best_step}"
        return self._reached_limit()

    def _last_step(self) -> int:
        """Where training will end, near enough, unless it stops early."""
        progress, limit = self._progress, self._schedule.train_steps
        if not (epochs := self._run.hparams.train_epochs):
            return limit
        steps_left = (epochs - self._feed.epochs(progress)) * len(self._feed.plan(progress.epoch))
        return min(limit, progress.step + math.ceil(steps_left))

    def _rate(self) -> float:
        progress = self._progress
        return learning_rate(self._recipe, progress.step, self._feed.epochs(progress))

    def _checkpoint(self) -> Checkpoint:
        run, optimizer = self._run, self._learner.optimizer.read_state()
        weights = self._model.read_weights()
        return Checkpoint(run.identity, run.hparams.network(), self._progress, weights, optimizer)

    def _save(self) -> None:
        if self._cluster.is_chief:
            self._run.checkpoints.save(self._checkpoint(), self._schedule.keep_checkpoint_max)
        self._cluster.from_chief(0)  # No worker may leave while the chief is still writing.

    def _say(self, *lines: str) -> None:
        if self._cluster.is_chief:
            tqdm.write("\n".join(lines), file=sys.stderr)
