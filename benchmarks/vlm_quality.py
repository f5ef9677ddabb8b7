"""How often `question_guided_vlm` is right, with each question's own video and with another's.

    python benchmarks/vlm_quality.py QUESTIONS.csv VIDEOS_DIR [--hparams=...] [--out=ANSWERS.csv]

QUESTIONS.csv has the columns video, question and answer, and for evidence, start and end, as
long_videos.py writes them. The instruction, the answer's length and what counts as right are the
video yardstick's. A question's swapped video is the next one in the file.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import t2t_avsd
from t2t_avsd.scoring.short_answers import is_right

INSTRUCTION, TOKENS = "Answer in one word.", 4


def figures(rows: list[dict]) -> dict[str, float]:
    """Shares in percent, and the median length of the strongest evidence."""
    found = {"questions": len(rows), "right": 100 * np.mean([row["right"] for row in rows])}
    if "start" in rows[0]:
        start, end, first, last = (
            np.float64([row[name] for row in rows]) for name in ("start", "end", "from", "to")
        )
        middle = (first + last) / 2
        overlap = (np.minimum(end, last) - np.maximum(start, first)).clip(0)
        found["evidence_middle_in_span"] = 100 * np.mean((start <= middle) & (middle <= end))
        found["evidence_seconds_in_span"] = 100 * np.mean(overlap / (last - first))
        found["evidence_length_s"] = np.median(last - first)
    return {name: round(float(value), 1) for name, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", type=Path)
    parser.add_argument("videos_dir", type=Path)
    parser.add_argument("--pretrained", help="hf:OWNER/NAME")
    parser.add_argument("--hparams", default="")
    parser.add_argument("--features_dir", type=Path, help="where the videos' index is saved")
    parser.add_argument("--no_swap", action="store_true")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()

    by_video = defaultdict(list)
    with args.questions.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_video[row["video"]].append(row)
    files, names = {path.stem: path for path in args.videos_dir.iterdir()}, list(by_video)
    assistant = t2t_avsd.load(args.pretrained, f"max_length={TOKENS}", hparams=args.hparams)
    answered = []
    for number, name in enumerate(names):
        chat = assistant.open(files[name], instruction=INSTRUCTION, features_dir=args.features_dir)
        for row in by_video[name] + ([] if args.no_swap else by_video[names[number - 1]]):
            chat.history.clear()
            answer = chat.ask(row["question"])
            first, last = answer.evidence[0]
            given = {"shown": name, "said": answer.text, "from": first, "to": last}
            answered.append(row | given | {"right": is_right(answer.text, row["answer"])})

    if args.out:
        with args.out.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, answered[0], lineterminator="\n")
            table.writeheader()
            table.writerows(answered)
    for kind, is_own in ("own", True), ("swapped", False):
        if rows := [row for row in answered if (row["shown"] == row["video"]) == is_own]:
            print(json.dumps({"videos": kind, **figures(rows)}))


if __name__ == "__main__":
    main()
