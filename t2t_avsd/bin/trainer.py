"""Trains a model: validates, stops early, and resumes exactly when run again.

t2t-avsd-trainer --problem=toy --model=question_guided --hparams_set=question_guided_tiny \\
    --data_dir=data --output_dir=run --generate_data
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from t2t_avsd.bin.command import Command, refuse, required
from t2t_avsd.errors import unknown_name
from t2t_avsd.training.options import RunRequest, Schedule

if TYPE_CHECKING:
    from t2t_avsd.training.trainer import Outcome

_TRAINING = ("continuous_train_and_eval", "train_and_evaluate", "train")
_SCHEDULES = (*_TRAINING, "evaluate", "continuous_eval")

command = Command(__doc__)
PROBLEM = command.string("problem", None, "Where the dialogues come from.")
MODEL = command.string("model", None, "The model's name.")
HPARAMS_SET = command.string("hparams_set", None, "Named settings for the model and its training.")
HPARAMS = command.merged(
    "hparams",
    "",
    "Overrides of the set, such as dropout=0.1,batch_size=512. "
    "batch_size counts question and answer tokens: 1024 is about 50 turns.",
)
DATA_DIR = command.path("data_dir", "Where t2t-avsd-datagen built the dataset.")
OUTPUT_DIR = command.path("output_dir", "The run's folder. To resume, it alone is needed.")
GENERATE_DATA = command.boolean("generate_data", False, "Build the dataset first.")
TMP_DIR = command.path("tmp_dir", "The downloaded files, for --generate_data.")
SCHEDULE = command.string("schedule", _SCHEDULES[0], f"One of {', '.join(_SCHEDULES)}.")
TRAIN_STEPS = command.integer("train_steps", Schedule.train_steps, "Steps in all.", minimum=1)
EVAL_FREQUENCY = command.integer(
    "local_eval_frequency", Schedule.local_eval_frequency, "Steps between saves and validations.", 1
)
KEEP = command.integer(
    "keep_checkpoint_max", Schedule.keep_checkpoint_max, "Checkpoints kept besides the best.", 1
)
PATIENCE = command.integer(
    "eval_early_stopping_steps",
    Schedule.eval_early_stopping_steps,
    "Stop after this many steps with no better validation BLEU-4. 0 never does.",
)
EVAL_TIMEOUT = command.integer("eval_timeout_mins", 240, "How long continuous_eval waits.")
CHECKPOINT_PATH = command.path("checkpoint_path", "For evaluate, in place of the best.")
RANDOM_SEED = command.integer(
    "random_seed", None, "For weights, data order and dropout: 0 if unset.", maximum=2**32 - 1
)
WARM_START_FROM = command.path("warm_start_from", "A run or checkpoint to take weights from.")
WORKER_GPU = command.integer("worker_gpu", None, "GPUs to use here: one if unset and there is one.")


def main() -> None:
    output_dir = required(OUTPUT_DIR)
    if SCHEDULE.value not in _SCHEDULES:
        raise unknown_name("schedule", SCHEDULE.value, _SCHEDULES)
    if SCHEDULE.value != "evaluate":
        refuse([CHECKPOINT_PATH], "outside --schedule=evaluate. Try --warm_start_from")
    if not GENERATE_DATA.value:
        refuse([TMP_DIR], "without --generate_data")
    if SCHEDULE.value in _TRAINING:
        _train_or_rejoin(output_dir)
    else:
        _evaluate(output_dir)


def _train_or_rejoin(output_dir: Path) -> None:
    from t2t_avsd.training.cluster import WorkerLostError

    try:
        _train(output_dir)
    except WorkerLostError as error:
        print(f"{error} Starting again, to resume once it is back.", file=sys.stderr, flush=True)
        os.execv(sys.executable, sys.orig_argv)


def _train(output_dir: Path) -> None:
    from t2t_avsd.data.dataset import generate
    from t2t_avsd.training.cluster import Cluster
    from t2t_avsd.training.trainer import train

    cluster = Cluster.create(WORKER_GPU.value)
    if GENERATE_DATA.value:
        generate(required(PROBLEM), required(DATA_DIR), TMP_DIR.value)
    outcome = train(_request(output_dir), _schedule(output_dir), cluster)
    if cluster.is_chief:
        _report(outcome, output_dir)
    if outcome.signal_number:
        sys.exit(128 + outcome.signal_number)


def _request(output_dir: Path) -> RunRequest:
    return RunRequest(
        output_dir,
        PROBLEM.value,
        MODEL.value,
        HPARAMS_SET.value,
        HPARAMS.value,
        DATA_DIR.value,
        RANDOM_SEED.value,
        WARM_START_FROM.value,
    )


def _schedule(output_dir: Path) -> Schedule:
    """On resuming, a flag that is left out keeps the run's own value."""
    from t2t_avsd.training.setup import stored_schedule

    given = {f.name: f.value for f in (TRAIN_STEPS, EVAL_FREQUENCY, KEEP, PATIENCE) if f.present}
    if SCHEDULE.present:
        given["validate"] = SCHEDULE.value != "train"
    return replace(stored_schedule(output_dir), **given)


def _report(outcome: Outcome, output_dir: Path) -> None:
    progress = outcome.progress
    print(
        f"Training ended at step {progress.step}, as {outcome.reason}. The run is in {output_dir}."
    )
    if outcome.signal_number:
        print("It is saved: the same command resumes it.")
    elif progress.best_score is not None:
        best = 100 * progress.best_score
        print(f"The best validation BLEU-4, {best:.2f}, first came at step {progress.best_step}.")


def _evaluate(output_dir: Path) -> None:
    """It takes the training command's flags, and checks them against the run."""
    from t2t_avsd.modeling.hardware import use_gpus
    from t2t_avsd.runs.checkpoints import Checkpoints
    from t2t_avsd.training.setup import requested_run
    from t2t_avsd.training.validation import Validator, describe_scores, evaluate_continuously

    use_gpus(WORKER_GPU.value)
    request = _request(output_dir)
    if SCHEDULE.value == "continuous_eval":
        last_step = TRAIN_STEPS.value if TRAIN_STEPS.present else None
        for step, scores in evaluate_continuously(request, last_step, 60 * EVAL_TIMEOUT.value):
            print(describe_scores(step, scores), flush=True)
    else:
        path = CHECKPOINT_PATH.value or Checkpoints(output_dir).default()
        trained, dataset = requested_run(request)
        checkpoint = trained.read(path)
        scores = Validator(trained, dataset).scores(checkpoint)
        print(describe_scores(checkpoint.progress.step, scores))


def run() -> None:
    command.run(main)
