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


def build(files: Path, data_dir: Path) -> str:
    program = Path(sys.executable).with_name("t2t-avsd-datagen")
    arguments = [program, "--problem=avsd", f"--tmp_dir={files}", f"--data_dir={data_dir}"]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(program, arguments, os.environ), 0)
    if status:
        sys.exit("The build failed.")
    features = size_of(files / "i3d_rgb")
    return (
        f"build: {time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s, "
        f"peak {usage.ru_maxrss / 1024:.0f} MB; {features / 1e9:.2f} GB of features, "
        f"dataset {size_of(data_dir) / features:.4f}x that"
    )


def read(data_dir: Path) -> str:
    """What the trainer does: opens the dataset, takes its word counts, and streams an epoch."""
    runtime.configure()
    import tensorflow  # noqa: F401  Its start-up is the same at any size, so it is not timed.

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
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                print(f"{count} dialogues, {fresh.submit(read, data_dir).result()}", flush=True)


if __name__ == "__main__":
    main()
