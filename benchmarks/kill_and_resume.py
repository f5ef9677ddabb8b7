"""Kills a training run at random moments, and checks that it ends as one left alone does.

    python benchmarks/kill_and_resume.py --data_dir=data --work_dir=/tmp/kills [--workers=2]

`data_dir` holds the `toy` dataset. Every third kill waits for a checkpoint to be half written.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from tests.training.killing import outcome, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--work_dir", type=Path, required=True, help="a new folder")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    args.work_dir.mkdir(parents=True)
    flags = [
        *("--problem=toy", "--model=question_guided", "--hparams_set=question_guided_tiny"),
        *("--hparams=dropout=0.2,batch_size=1024", f"--data_dir={args.data_dir}"),
        *(f"--train_steps={20 * args.kills + 60}", "--local_eval_frequency=20"),
    ]
    train(args.work_dir / "alone", flags, args.workers, 0, args.seed)
    mid_save = train(args.work_dir / "killed", flags, args.workers, args.kills, args.seed)
    same = outcome(args.work_dir / "alone") == outcome(args.work_dir / "killed")
    print(f"{args.kills} kills, {mid_save} in a save. Same checkpoints and history: {same}.")
    sys.exit(not same)


if __name__ == "__main__":
    main()
