"""Times a first answer and a later one against the video yardstick, with the models loaded.

    python benchmarks/vlm_speed.py VIDEO --yardstick_python=.venv-video-yardstick/bin/python

Both sides write 16 tokens, in the precision that ours chooses for this processor. A first answer
includes opening the video. Ours also includes its index and its evidence.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import t2t_avsd
from t2t_avsd.asking.assistant import Assistant

TOKENS = 16
QUESTIONS = ["What is the person holding?", "Is there a window?", "What colour is the wall?"]
# They keep PyTorch's large blocks in its process, which speeds it up.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "4000000000"}


def ours(assistant: Assistant, video: Path) -> list[float]:
    seconds, start = [], time.perf_counter()
    chat = assistant.open(video)
    for question in QUESTIONS:
        chat.history.clear()  # As the yardstick's, they are independent.
        chat.ask(question)
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    return [seconds[0], statistics.median(seconds[1:])]


def yardstick(python: Path, video: Path, precision: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        questions = Path(scratch, "questions.csv")
        with questions.open("w", newline="", encoding="utf-8") as file:
            rows = [(video.stem, question, "") for question in QUESTIONS]
            csv.writer(file).writerows([("video", "question", "answer"), *rows])
        program = [python, Path(__file__).with_name("vlm_yardstick.py"), questions, video.parent]
        flags = ["--suffix=", f"--tokens={TOKENS}", "--forced", f"--precision={precision}"]
        printed = subprocess.check_output([*program, *flags], env=os.environ | ALLOCATOR)
    figures = json.loads(printed.splitlines()[-1])
    return [figures["first_answer_s"], figures["later_answer_s"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--yardstick_python", type=Path, required=True)
    args = parser.parse_args()
    assistant = t2t_avsd.load(decode_hparams=f"min_length={TOKENS},max_length={TOKENS}")
    assistant.warm_up()
    precision = assistant.description.decode_hparams["precision"]
    for video in args.videos:
        pairs = zip(
            ours(assistant, video), yardstick(args.yardstick_python, video, precision), strict=True
        )
        for name, (own, theirs) in zip(("first", "later"), pairs, strict=True):
            print(
                f"{video.name}, {precision}, {name} answer: {own:.2f} s against {theirs:.2f} s, "
                f"{theirs / own:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
