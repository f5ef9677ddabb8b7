"""The trainer's peak memory on the largest dialogues that the limits allow.

    python benchmarks/largest_dialogues.py [--models naive_fusion] [--dialogues many_turns]

Each model's `_base` set trains for one epoch on these dialogues, with 50,000 words and 2,048-wide
features. It fails if any takes over 4 GB. It reads /proc, so it needs Linux.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from speed import command

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.data.dialogue_files import write_dialogues
from t2t_avsd.data.limits import MAX_FRAMES

PROMISED_MB, STOPPED_MB = 4000, 9000
WORDS = [f"w{number}" for number in range(50_000)]
MODELS = [
    "question_guided",
    "question_guided_plus",
    "multi_source_seq2seq",
    "naive_fusion",
    "attentional_fusion",
    "modified_attentional_fusion",
    "hierarchical_attention",
]
# The tokens of each turn's question and answer.
DIALOGUES = {
    "many_turns": [(20, 20)] * 100,
    "one_long_turn": [(500, 500)],
    "long_answers": [(1, 499)] * 8,
    "long_questions": [(499, 1)] * 8,
    "long_turns_first": [(500, 500)] * 3 + [(5, 5)] * 97,
    "long_turn_last": [(15, 15)] * 99 + [(500, 500)],
    "short": [(5, 5)] * 2,
}
COPIES = {"short": 40}  # They fill one step, each with its long video.


def build(folder: Path, names: list[str], frames: int, streams: int) -> None:
    rng = np.random.default_rng(0)

    def text(tokens: int) -> str:
        return " ".join(WORDS[number] for number in rng.integers(len(WORDS), size=tokens))

    dialogues = [
        Dialogue(name, tuple(Turn(text(q), (text(a),)) for q, a in DIALOGUES[name]))
        for name in names
        for _ in range(COPIES.get(name, 1))
    ]
    write_dialogues(dialogues, folder / "train.json")
    for stream in range(streams):
        (folder / f"stream{stream}").mkdir()
        for name in names:
            np.save(folder / f"stream{stream}" / name, rng.random((frames, 2048), np.float32))
    datagen = command("datagen", problem="custom", tmp_dir=folder, data_dir=folder / "data")
    subprocess.run(datagen, check=True, stdout=subprocess.DEVNULL)
    [counts] = folder.glob("data/custom/*/word_counts.json")
    counts.write_text(json.dumps(dict.fromkeys(WORDS, 10)))


def peak_mb(arguments: list[str]) -> float:
    """It stops a process that is about to exhaust the machine."""
    peak = 0.0
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"VmHWM:\s*(\d+)", status):
                peak = int(found[1]) / 1024
            if peak > STOPPED_MB:
                process.kill()
                return peak
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"This failed: {' '.join(arguments)}")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--dialogues", nargs="+", choices=DIALOGUES, default=list(DIALOGUES))
    parser.add_argument("--frames", type=int, default=MAX_FRAMES)
    parser.add_argument("--streams", type=int, default=2)
    flags = parser.parse_args()
    peaks = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build(folder, flags.dialogues, flags.frames, flags.streams)
        for model in flags.models:
            names = {"problem": "custom", "model": model, "hparams_set": f"{model}_base"}
            folders = {"data_dir": folder / "data", "output_dir": folder / model}
            options = {"hparams": "train_epochs=1", "schedule": "train", "worker_gpu": 0}
            started = time.perf_counter()
            peaks.append(peak_mb(command("trainer", **names, **folders, **options)))
            stopped = ", when it was stopped" if peaks[-1] > STOPPED_MB else ""
            seconds = time.perf_counter() - started
            print(f"{model}: {peaks[-1]:,.0f} MB{stopped}, in {seconds:.0f} s", flush=True)
    sys.exit(max(peaks) > PROMISED_MB)


if __name__ == "__main__":
    main()
