"""Trains a model: validates, stops early, and resumes exactly when run again.

t2t-avsd-trainer --problem=toy --model=question_guided --hparams_set=question_guided_tiny \\
    --data_dir=data --output_dir=run --generate_data
"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from t2t_avsd.bin.command import Command, optional_path, required
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.training.options import RunRequest, Schedule

if TYPE_CHECKING:
    from t2t_avsd.training.trainer import Outcome

_TRAINING = ("continuous_train_and_eval", "train_and_evaluate", "train")
_SCHEDULES = (*_TRAINING, "evaluate", "continuous_eval")

command = Command(__doc__)
PROBLEM = command.string("problem", None, "Where the dialogues come from.")
MODEL = command.string("model", None, "The model's name.")
HPARAMS_SET = command.string("hparams_set", None, "Named settings for the model and its training.")
HPARAMS = command.string("hparams", "", "Overrides of the set, such as dropout=0.1,num_layers=2.")
DATA_DIR = command.string("data_dir", None, "Where t2t-avsd-datagen built the dataset.")
OUTPUT_DIR = command.string("output_dir", None, "The run's folder. To resume, it alone is needed.")
GENERATE_DATA = command.boolean("generate_data", False, "Build the dataset first.")
TMP_DIR = command.string("tmp_dir", None, "The downloaded files, for --generate_data.")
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
CHECKPOINT_PATH = command.string("checkpoint_path", None, "For evaluate, in place of the best.")
RANDOM_SEED = command.integer(
    "random_seed", None, "For weights, data order and dropout: 0 if unset."
)
WARM_START_FROM = command.string(
    "warm_start_from", None, "A run or checkpoint to take weights from."
)
WORKER_GPU = command.integer("worker_gpu", None, "GPUs to use here: one if unset and there is one.")


def main() -> None:
    output_dir = Path(required(OUTPUT_DIR))
    if SCHEDULE.value not in _SCHEDULES:
        raise unknown_name("schedule", SCHEDULE.value, _SCHEDULES)
    if CHECKPOINT_PATH.value and SCHEDULE.value != "evaluate":
        raise UserError("--checkpoint_path is for --schedule=evaluate. Try --warm_start_from.")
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
        generate(required(PROBLEM), Path(required(DATA_DIR)), optional_path(TMP_DIR))
    request = RunRequest(
        output_dir,
        PROBLEM.value,
        MODEL.value,
        HPARAMS_SET.value,
        HPARAMS.value,
        optional_path(DATA_DIR),
        RANDOM_SEED.value,
        optional_path(WARM_START_FROM),
    )
    validate = SCHEDULE.value != "train"
    schedule = Schedule(
        validate, TRAIN_STEPS.value, EVAL_FREQUENCY.value, KEEP.value, PATIENCE.value
    )
    outcome = train(request, schedule, cluster)

    if cluster.is_chief:
        _report(outcome, output_dir)
    if outcome.signal_number:
        sys.exit(128 + outcome.signal_number)


def _report(outcome: "Outcome", output_dir: Path) -> None:
    progress = outcome.progress
    print(
        f"Training ended at step {progress.step}, as {outcome.reason}. The run is in {output_dir}."
    )
    if outcome.signal_number:
        print("It is saved: the same command resumes it.")
    elif progress.best_score is not None:
        best = 100 * progress.best_score
        print(f"The best validation BLEU-4, {best:.2f}, came at step {progress.best_step}.")


def _evaluate(output_dir: Path) -> None:
    from t2t_avsd.runs.run import Run
    from t2t_avsd.training.validation import Validator, describe_scores, evaluate_continuously

    data_dir = optional_path(DATA_DIR)
    if SCHEDULE.value == "continuous_eval":
        timeout = 60 * EVAL_TIMEOUT.value
        for step, scores in evaluate_continuously(output_dir, data_dir, TRAIN_STEPS.value, timeout):
            print(describe_scores(step, scores), flush=True)
    else:
        trained = Run.open(output_dir)
        checkpoint = trained.read(optional_path(CHECKPOINT_PATH) or trained.checkpoints.default())
        scores = Validator(trained, trained.dataset(data_dir)).scores(checkpoint)
        print(describe_scores(checkpoint.progress.step, scores))


def run() -> None:
    command.run(main)
