"""Builds and reads a training set of the official size: 7,659 dialogues, 11 GB of features.

The text is any dialogue file's, repeated under new video ids, and the features are stand-ins. It
needs 23 GB under --work_dir while it runs, and leaves nothing there.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from speed import command
from standin_features import write_features

from t2t_avsd import runtime
from t2t_avsd.data.dialogue_files import read_dialogues, write_dialogues


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def lay_out(files: Path, text: Path, count: int) -> None:
    repeated = itertools.islice(itertools.cycle(read_dialogues(text)), count)
    dialogues = [replace(d, video_id=f"V{number}") for number, d in enumerate(repeated)]
    write_dialogues(dialogues, files / "train_set.json")
    write_features(files / "i3d_rgb", (dialogue.video_id for dialogue in dialogues), {})


def measured(arguments: list[str]) -> str:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(arguments[0], arguments, os.environ), 0)
    if status:
        sys.exit(f"This failed: {' '.join(arguments)}")
    return f"{time.perf_counter() - start:.1f} s, peak {usage.ru_maxrss / 1024:.0f} MB"


def build(files: Path, data_dir: Path) -> str:
    cost = measured(command("datagen", problem="avsd", tmp_dir=files, data_dir=data_dir))
    features = size_of(files / "i3d_rgb")
    ratio = size_of(data_dir) / features
    return f"build: {cost}; {features / 1e9:.2f} GB of features, dataset {ratio:.4f}x that"


def train(data_dir: Path, steps: int) -> str:
    names = {"problem": "avsd", "model": "question_guided", "hparams_set": "question_guided_base"}
    folders = {"data_dir": data_dir, "output_dir": data_dir.with_name(f"run{steps}")}
    cost = measured(command("trainer", **names, **folders, schedule="train", train_steps=steps))
    return f"the trainer, to step {steps}: {cost}"


def read(data_dir: Path) -> str:
    """What the trainer does: opens the dataset, takes its word counts, and streams an epoch."""
    runtime.start_tensorflow()
    from t2t_avsd.data.dataset import Dataset

    start = time.perf_counter()
    dataset = Dataset.open("avsd", data_dir)
    dataset.word_counts()
    size = dataset.splits["train"].dialogues
    examples = dataset.read("train", ["i3d_rgb"], random.sample(range(size), size))
    next(examples)
    first, cpu = time.perf_counter() - start, time.process_time()
    count = sum(1 for _ in examples)
    return (
        f"read: first dialogue after {first:.2f} s, then "
        f"{1000 * (time.process_time() - cpu) / count:.2f} CPU ms each, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="a dialogue file")
    parser.add_argument("--work_dir", type=Path, required=True)
    parser.add_argument("--dialogues", type=int, nargs="+", default=[1915, 7659])
    flags = parser.parse_args()
    for count in flags.dialogues:
        with tempfile.TemporaryDirectory(dir=flags.work_dir) as folder:
            files, data_dir = Path(folder, "files"), Path(folder, "data")
            lay_out(files, flags.text, count)
            print(f"{count} dialogues, {build(files, data_dir)}", flush=True)
            for steps in (1, 100):
                print(f"{count} dialogues, {train(data_dir, steps)}", flush=True)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                print(f"{count} dialogues, {fresh.submit(read, data_dir).result()}", flush=True)


if __name__ == "__main__":
    main()
