"""Training runs that are killed at random moments, and what they leave."""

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
