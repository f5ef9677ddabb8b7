"""Trains, decodes and scores a whole table, or a hyperparameter search.

t2t-avsd-experiment --experiment=table2,table3 --problem=avsd --data_dir=data --output_dir=paper

The same command resumes. Start it once for each GPU, and the processes share out the runs.
"""

import os
import sys

from absl import flags

from t2t_avsd.bin.command import Command, required
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.training.options import Schedule

command = Command(__doc__)
EXPERIMENT = command.merged("experiment", None, "One or more, with commas: see --registry_help.")
PROBLEM = command.string("problem", None, "The dataset that every row trains on.")
DATA_DIR = command.path("data_dir", "The folder of built datasets.")
OUTPUT_DIR = command.path("output_dir", "For the runs and the tables.")
GENERATE_DATA = command.boolean("generate_data", False, "Build the dataset, unless it is there.")
TMP_DIR = command.path("tmp_dir", "The files that --generate_data builds it from.")
HPARAMS = command.merged("hparams", "", "Overrides for every row, such as train_epochs=4.")
NUM_SEEDS = command.integer("num_seeds", ExperimentRequest.num_seeds, "Runs of each row.", 1)
VALIDATE = command.boolean(
    "validate", True, "Keep each run's best weights and stop early. --novalidate takes the last."
)
SCHEDULE = {
    name: command.integer(name, getattr(Schedule, name), "As for t2t-avsd-trainer.", minimum)
    for name, minimum in {
        "train_steps": 1,
        "local_eval_frequency": 1,
        "keep_checkpoint_max": 1,
        "eval_early_stopping_steps": 0,
    }.items()
}
WORKER_GPU = command.integer("worker_gpu", None, "GPUs for each run, as for t2t-avsd-trainer.")
DECODE_HPARAMS = command.merged("decode_hparams", "", "As for t2t-avsd-decoder.")
METRICS = command.merged("metrics", "", "Some of bleu,meteor,rouge_l,cider.")
SPLIT = command.string("split", None, "The split to score, in place of a table's own.")
LEAVE_OUT = flags.DEFINE_multi_string("leave_out", [], "A row's folder name.", command.flags)
MODEL = command.string("model", None, "For a search, in place of its own.")
HPARAMS_SET = command.string("hparams_set", None, "For a search, in place of its own.")
HPARAMS_RANGE = command.string("hparams_range", None, "For a search, in place of its own.")
OVERWRITE = command.overwrite()
KEEP_RUNS = command.boolean("keep_runs", False, "Keep runs whose model's code has changed since.")


def main() -> None:
    request = ExperimentRequest(
        [name.strip() for name in required(EXPERIMENT).split(",")],
        required(PROBLEM),
        required(DATA_DIR),
        required(OUTPUT_DIR),
        HPARAMS.value,
        NUM_SEEDS.value,
        Schedule(VALIDATE.value, **{name: flag.value for name, flag in SCHEDULE.items()}),
        DecodeHParams().override(DECODE_HPARAMS.value),
        METRICS.value.lower().replace("-", "_").replace(",", " ").split(),
        SPLIT.value,
        LEAVE_OUT.value or (),
        MODEL.value,
        HPARAMS_SET.value,
        HPARAMS_RANGE.value,
        OVERWRITE.value,
        KEEP_RUNS.value,
    )
    if os.environ.get("TF_CONFIG"):
        raise UserError("Each process trains runs of its own here: unset TF_CONFIG.")

    from t2t_avsd.data.dataset import generate
    from t2t_avsd.experiments.runner import run_experiments
    from t2t_avsd.training.cluster import Cluster

    cluster = Cluster.create(WORKER_GPU.value)
    if GENERATE_DATA.value:
        generate(request.problem, request.data_dir, TMP_DIR.value)
    outcome = run_experiments(request, cluster)

    if outcome.signal_number:
        print("Interrupted. The work is saved: the same command resumes it.", file=sys.stderr)
        sys.exit(128 + outcome.signal_number)
    for table in outcome.tables:
        print(table.read_text(encoding="utf-8"))
        print(f"Wrote {table}, with .tex and .csv beside it.", file=sys.stderr)
    if outcome.busy:
        left = f"No run is free, and other processes are still on {len(outcome.busy)}."
        print(left, "The last to finish writes the tables.", file=sys.stderr)
    if outcome.failures:
        causes = [f"{folder}: {cause}" for folder, cause in outcome.failures.items()]
        advice = "Run again to retry. For a table without a row, give --leave_out=ITS_FOLDER_NAME."
        raise UserError("\n  ".join(["Some runs failed.", *causes, advice]))


def run() -> None:
    command.run(main)
