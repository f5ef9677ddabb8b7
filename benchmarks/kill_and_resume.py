"""Kills a training run at random moments, and checks that it ends as one left alone does.

    python benchmarks/kill_and_resume.py --data_dir=data --work_dir=/tmp/kills [--workers=2]

`data_dir` holds the `toy` dataset. Every third kill waits for a checkpoint to be half written.
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

TRAINER = Path(sys.executable).with_name("t2t-avsd-trainer")
TIMEOUT_SECONDS = 600


def worker_environments(workers: int) -> list[dict[str, str]]:
    """A TF_CONFIG on loopback for each worker, or none for a lone trainer."""
    if workers == 1:
        return [dict(os.environ)]
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(workers)]
    cluster = {"worker": [f"localhost:{listener.getsockname()[1]}" for listener in listeners]}
    for listener in listeners:
        listener.close()
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(workers))
    return [os.environ | {"TF_CONFIG": json.dumps(config)} for config in configs]


class Job:
    """One run's processes."""

    def __init__(self, folder: Path, flags: list[str], workers: int) -> None:
        self.folder, self._command = folder, [TRAINER, *flags, f"--output_dir={folder}"]
        self._environments = worker_environments(workers)
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self.processes = [self._start(worker) for worker in range(workers)]

    def _start(self, worker: int) -> subprocess.Popen[bytes]:
        with self.folder.with_suffix(f".{worker}.log").open("ab") as log:
            environment = self._environments[worker]
            return subprocess.Popen(self._command, env=environment, stdout=log, stderr=log)

    def is_running(self) -> bool:
        statuses = [process.poll() for process in self.processes]
        if any(statuses) or time.monotonic() > self._deadline:
            raise RuntimeError(f"The run failed or hung: see the logs beside {self.folder}.")
        return None in statuses

    def wait_for(self, pattern: str, newer_than: float) -> None:
        while self.is_running():
            try:
                if any(path.stat().st_mtime > newer_than for path in self.folder.glob(pattern)):
                    return
            except FileNotFoundError:
                continue
            time.sleep(0.0005 if "partial" in pattern else 0.05)
        raise RuntimeError("The run ended before every kill: give it more steps.")

    def kill_and_restart(self, worker: int) -> bool:
        """Returns whether it left a checkpoint half written."""
        self.processes[worker].kill()
        self.processes[worker].wait()
        half_written = (self.folder / ".model.ckpt.partial").exists()
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self.processes[worker] = self._start(worker)
        return half_written

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()


def train(folder: Path, flags: list[str], workers: int, kills: int, seed: int) -> int:
    """Returns how many kills came in the middle of a save."""
    job, chance, mid_save = Job(folder, flags, workers), random.Random(seed), 0
    try:
        for kill in range(kills):
            # The trainer writes its description just before its first step.
            job.wait_for("run.json", time.time())
            if kill % 3 == 0:
                job.wait_for(".model.ckpt.partial", time.time())
                mid_save += job.kill_and_restart(0)
                continue
            if kill % 3 == 1:
                job.wait_for("model.ckpt-*.npz", time.time())
            time.sleep(chance.uniform(0, 0.1 if kill % 3 == 1 else 5))
            job.kill_and_restart(chance.randrange(workers))
        while job.is_running():
            time.sleep(0.1)
    finally:
        job.stop()
    return mid_save


def outcome(folder: Path) -> dict[str, object]:
    """All that a run leaves, but for its timings."""
    found: dict[str, object] = {}
    for path in folder.glob("*.npz"):
        with np.load(path) as arrays:
            found[path.name] = {name: arrays[name].tobytes() for name in arrays if name != "header"}
    lines = map(json.loads, (folder / "history.jsonl").read_text().splitlines())
    return found | {"history": [line | {"seconds": None} for line in lines]}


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
