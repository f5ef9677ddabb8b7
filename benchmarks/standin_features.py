"""Writes stand-in frame features for AVSD videos, in the official layout (ID.npy, [frames, 2048]).

They are not I3D features. Each frame is noise plus a fixed random code for the video's scene and
for every action that the Charades annotators marked at that moment, so it has I3D's size and
carries true, time-aligned facts about the video. A video without Charades annotations gets noise
alone. Scores obtained with these files must say so, and do not compare with published ones.
"""

import argparse
import csv
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from t2t_avsd.data.dialogue import Frames
from t2t_avsd.data.dialogue_files import read_dialogues

RATE = 6  # The paper's 179 frames for Charades' mean of 29.9 s.
WIDTH = 2048

Annotation = dict[str, str]


def generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


@cache
def code(concept: str) -> Frames:
    rng = generator(concept)
    return (rng.exponential(1.0, WIDTH) * (rng.random(WIDTH) < 0.05)).astype(np.float32)


def features(video_id: str, annotation: Annotation | None) -> Frames:
    rng = generator(video_id)
    seconds = float(annotation["length"]) if annotation else rng.uniform(20, 40)
    rows = max(1, round(seconds * RATE))
    frames = 0.1 * rng.standard_exponential((rows, WIDTH), dtype=np.float32)
    if annotation:
        frames += code(annotation["scene"])
        for action in filter(None, annotation["actions"].split(";")):
            name, *span = action.split()
            start, end = (round(float(time) * RATE) for time in span)
            frames[start:end] += code(name)
    return frames


def read_annotations(charades_dir: Path) -> dict[str, Annotation]:
    annotations = {}
    for split in ("train", "test"):
        with (charades_dir / f"Charades_v1_{split}.csv").open(newline="", encoding="utf-8") as rows:
            annotations.update({row["id"]: row for row in csv.DictReader(rows)})
    return annotations


def write_features(folder: Path, videos: Iterable[str], annotations: dict[str, Annotation]) -> None:
    ids = set(videos)
    folder.mkdir(parents=True, exist_ok=True)
    for video_id in sorted(ids):
        np.save(folder / f"{video_id}.npy", features(video_id, annotations.get(video_id)))
    print(f"{len(ids)} videos, {len(ids - annotations.keys())} of them without annotations")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--charades_dir", type=Path, required=True, help="Charades_v1_*.csv")
    parser.add_argument("--out_dir", type=Path, required=True, help="the stream's folder")
    parser.add_argument("dialogue_files", type=Path, nargs="+")
    flags = parser.parse_args()
    videos = (d.video_id for path in flags.dialogue_files for d in read_dialogues(path))
    write_features(flags.out_dir, videos, read_annotations(flags.charades_dir))


if __name__ == "__main__":
    main()
