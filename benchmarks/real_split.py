"""Lays out the "real split": AVSD dialogues, with features computed from their real videos.

It is a folder for the `custom` problem, with CLIP ViT-B/32 features at a row a second and DSTC10's
evidence times. All of it comes from the official validation set, split by video: 786 dialogues to
train on, 200 to validate and 150 to test. The videos in --clips_dir are in the last two.

It also writes probes.json, which `probes.py` scores. Its one-turn dialogues ask of each validation
video which room it is in (by Charades' label), and whether its person is a man or a woman (by the
words of its dialogue).

It shares videos with the local split's validation and test sets, so never start a model for one
split from a run on the other.
"""

import argparse
import csv
import json
import random
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.feature_files import write_stream_description

VALIDATION, TEST = 200, 150
ROOMS = (
    *("kitchen", "bedroom", "living", "bathroom", "stairs", "laundry"),
    *("garage", "dining", "hallway", "office", "closet"),
)

Entry = dict[str, Any]


def with_evidence(dialogues: list[Entry], evidence: dict[str, list]) -> list[Entry]:
    for dialogue in dialogues:
        for turn, spans in zip(dialogue["dialog"], evidence[dialogue["image_id"]], strict=True):
            if spans:
                turn["reason"] = [{"timestamp": span} for span in spans]
    return dialogues


def split(dialogues: list[Entry], held_out: Collection[str]) -> dict[str, list[Entry]]:
    random.Random(0).shuffle(dialogues)
    dialogues.sort(key=lambda dialogue: dialogue["image_id"] not in held_out)
    rest, train = dialogues[: VALIDATION + TEST], dialogues[VALIDATION + TEST :]
    random.Random(1).shuffle(rest)
    return {"train": train, "validation": rest[:VALIDATION], "test": rest[VALIDATION:]}


def probes(dialogues: list[Entry], labels: Path) -> Iterator[Entry]:
    with labels.open(newline="", encoding="utf-8") as file:
        scenes = {row["id"]: row["scene"].lower().split("(")[0] for row in csv.DictReader(file)}
    for dialogue in dialogues:
        video = dialogue["image_id"]
        asked = [("what room is this in ?", room) for room in ROOMS if room in scenes[video]][:1]
        said = " ".join(f"{turn['question']} {turn['answer']}" for turn in dialogue["dialog"])
        he, she = (len(re.findall(rf"\b({w})\b", said)) for w in ("he|his|man", "she|her|woman"))
        if he > 3 * she or she > 3 * he:
            asked.append(("is the person a man or a woman ?", "man" if he > she else "woman"))
        for question, answer in asked:
            yield {"image_id": video, "dialog": [{"question": question, "answer": answer}]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, text in {
        "dialogues": "valid_set4DSTC7-AVSD.json",
        "features": "an .npz of [seconds, 512] arrays, by video",
        "evidence": "JSON: for each video, each turn's list of [start, end]",
        "labels": "Charades_v1_test.csv",
        "clips_dir": "the .mp4 files of videos to keep out of training",
        "out_dir": "a new or empty folder",
    }.items():
        parser.add_argument(f"--{name}", type=Path, required=True, help=text)
    flags = parser.parse_args()
    if any(flags.out_dir.glob("*")):
        parser.error(f"{flags.out_dir} is not empty")
    if not flags.clips_dir.is_dir():
        parser.error(f"{flags.clips_dir} is not a folder")

    features = np.load(flags.features)
    official = json.loads(flags.dialogues.read_bytes())["dialogs"]
    chosen = [dialogue for dialogue in official if dialogue["image_id"] in features]
    dialogues = with_evidence(chosen, json.loads(flags.evidence.read_bytes()))
    splits = split(dialogues, {path.stem for path in flags.clips_dir.glob("*.mp4")})
    splits["probes"] = list(probes(splits["validation"], flags.labels))

    folder = flags.out_dir / "clip"
    folder.mkdir(parents=True)
    for video, rows in features.items():
        np.save(folder / f"{video}.npy", rows)
    write_stream_description(folder, Stream(folder.name, width=512, rate=1))
    for name, part in splits.items():
        (flags.out_dir / f"{name}.json").write_text(json.dumps({"dialogs": part}))
        print(f"{name}: {len(part)} dialogues, {sum(len(d['dialog']) for d in part)} turns")


if __name__ == "__main__":
    main()
