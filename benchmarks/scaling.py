"""Time and memory as frames, turns, dialogues and steps grow. The data are random.

python benchmarks/scaling.py [shapes] [steps]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
from speed import DECODE_HPARAMS, command, in_new_process, output_of


def write_problem(folder: Path, shapes: list[tuple[int, int]], width: int = 2048) -> None:
    """A dialogue for each (frames, turns), with questions and answers of AVSD's mean length."""
    rng = np.random.default_rng(0)

    def text() -> str:
        return " ".join(f"w{word}" for word in rng.integers(3000, size=rng.integers(4, 16)))

    (folder / "frames").mkdir(parents=True)
    with (folder / "train.jsonl").open("w") as file:
        for number, (frames, turns) in enumerate(shapes):
            np.save(folder / f"frames/V{number}.npy", rng.random((frames, width), np.float32))
            dialog = [{"question": text(), "answer": text()} for _ in range(turns)]
            print(json.dumps({"image_id": f"V{number}", "dialog": dialog}), file=file)
    output_of(command("datagen", problem="custom", tmp_dir=folder, data_dir=folder / "data"))


def train(folder: Path, steps: int, hparams: str) -> tuple[list[dict], list[float], float]:
    """The run's history, its memory in MB as each line of that came, and its peak."""
    arguments = command(
        "trainer",
        problem="custom",
        model="question_guided",
        hparams_set="question_guided_base",
        hparams=hparams,
        data_dir=folder / "data",
        output_dir=folder / "run",
        schedule="train",
        train_steps=steps,
        local_eval_frequency=steps // 2,
    )
    trainer = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    history, memory = folder / "run/history.jsonl", []
    while not (ended := os.wait4(trainer.pid, os.WNOHANG))[0]:
        if history.exists() and history.read_text().count("\n") > len(memory):
            memory.append(trainer.memory_info().rss / 2**20)
        time.sleep(0.05)
    if ended[1]:
        sys.exit(f"This failed: {' '.join(arguments)}")
    return (
        list(map(json.loads, history.read_text().splitlines())),
        memory,
        ended[2].ru_maxrss / 1024,
    )


def print_decoding(folder: str) -> None:
    """The ms for each dialogue, once warm, and the peak MB. It runs in a process of its own."""
    from t2t_avsd import runtime

    runtime.start_tensorflow(for_answering=True)
    from t2t_avsd.runs.run import Run
    from t2t_avsd.submissions.files import decode_file

    run, source = Run.open(Path(folder, "run")), Path(folder, "train.jsonl")
    answerer = run.answerer(run.decode_hparams(DECODE_HPARAMS.format("float32")))
    seconds = timeit.repeat(
        lambda: decode_file(answerer, source, Path(folder), Path(folder, "answers.jsonl")),
        repeat=4,
        number=1,
    )
    each = 1e3 * np.median(seconds[1:]) / len(source.read_text().splitlines())
    print(each, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def shapes() -> None:
    """Four dialogues a training step, whatever their size."""
    for label, dialogues in {
        "40 dialogues of 100 frames and 2 turns": [(100, 2)] * 40,
        "10x the frames": [(1000, 2)] * 40,
        "10x the turns": [(100, 20)] * 40,
        "10x the dialogues": [(100, 2)] * 400,
        "1,170 frames and 20 turns in each step": [(1170, 10), (179, 20), (179, 10), (1170, 20)],
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            write_problem(Path(folder), dialogues)
            tokens = round(4 * 21 * np.mean([turns for _, turns in dialogues]))
            (first, last), _, peak = train(Path(folder), 30, f"batch_size={tokens}")
            decoding = in_new_process("scaling", "print_decoding", folder)
        step = 1e3 * (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])
        each, decoding_peak = map(float, decoding.split())
        print(
            f"{label:42}training{step:5.0f} ms a step,{peak:6.0f} MB; "
            f"decoding{each:6.1f} ms a dialogue,{decoding_peak:6.0f} MB",
            flush=True,
        )


def steps() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        write_problem(Path(folder), rng.integers([10, 1], [400, 11], (200, 2)).tolist())
        history, memory, _ = train(Path(folder), 5100, "batch_size=256")
    for line, megabytes in list(zip(history, memory, strict=False))[4::5]:
        print(f"Step {line['step']}: {megabytes:.0f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["shapes", "steps"]:
        {"shapes": shapes, "steps": steps}[name]()
