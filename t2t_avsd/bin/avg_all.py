"""Averages a run's latest checkpoints into a new run, which decodes and exports like any other.

t2t-avsd-avg-all --model_dir=run --output_dir=run_averaged
"""

from t2t_avsd.bin.command import Command, required

command = Command(__doc__)
MODEL_DIR = command.path("model_dir", "The run to average.")
OUTPUT_DIR = command.path("output_dir", "The folder for the averaged run.")
N = command.integer("n", 8, "The most checkpoints to average.", minimum=1)
MIN_STEPS = command.integer("min_steps", 0, "Leave out checkpoints before this step.")
OVERWRITE = command.overwrite()


def main() -> None:
    from t2t_avsd.runs.averaging import average_checkpoints

    output_dir = required(OUTPUT_DIR)
    steps = average_checkpoints(
        required(MODEL_DIR), output_dir, N.value, MIN_STEPS.value, OVERWRITE.value
    )
    print(f"Averaged steps {', '.join(map(str, steps))} into {output_dir}.")


def run() -> None:
    command.run(main)
