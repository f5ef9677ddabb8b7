"""Lays out the "local split": a folder shaped like the official AVSD download, without it.

It holds the paper's own validation and test sets, a substitute training set of real dialogues that
shares no video with them, and stand-in features (5.4 GB).

The substitute draws on the DSTC7, DSTC8 and DSTC10 test dialogues, so a model trained on it must
never be scored on those three sets.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from standin_features import read_annotations, write_features

from t2t_avsd.data.dialogue_files import read_dialogues

TRAINING_SOURCES = [
    "valid_set4DSTC7-AVSD.json",
    "lbl_test_set4DSTC7-AVSD.json",
    "test_set4DSTC8-AVSD.json",
    "test_set4DSTC10-AVSD_multiref+reason.json",
]


def substitute_training_set(avsd_dir: Path, held_out: set[str]) -> list[dict[str, Any]]:
    """The longest known version of each dialogue, with any known caption and summary."""
    merged: dict[str, dict[str, Any]] = {}
    for dialogue in (d for name in TRAINING_SOURCES for d in read_dialogues(avsd_dir / name)):
        video = dialogue.video_id
        if video in held_out:
            continue
        kept = merged.setdefault(
            video, {"image_id": video, "caption": "", "summary": "", "dialog": []}
        )
        turns = [{"question": t.question, "answer": t.answer} for t in dialogue.turns if t.answers]
        kept["dialog"] = max(kept["dialog"], turns, key=len)
        kept["caption"] = kept["caption"] or dialogue.caption
        kept["summary"] = kept["summary"] or dialogue.summary
    return [entry for entry in merged.values() if entry["dialog"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avsd_dir", type=Path, required=True, help="the public dialogue files")
    parser.add_argument("--charades_dir", type=Path, required=True, help="Charades_v1_*.csv")
    parser.add_argument("--out_dir", type=Path, required=True)
    parser.add_argument("--limit", type=int, help="keep this many dialogues of each split")
    flags = parser.parse_args()

    splits = {
        name: json.loads((flags.avsd_dir / f"{name}_set.json").read_bytes())["dialogs"]
        for name in ("valid", "test")
    }
    held_out = {entry["image_id"] for entries in splits.values() for entry in entries}
    splits["train"] = substitute_training_set(flags.avsd_dir, held_out)
    if any(flags.out_dir.glob("*")):
        parser.error(f"{flags.out_dir} is not empty, and a real download there would be replaced")
    flags.out_dir.mkdir(parents=True, exist_ok=True)
    videos = []
    for name, entries in splits.items():
        kept = entries[: flags.limit]
        (flags.out_dir / f"{name}_set.json").write_text(json.dumps({"dialogs": kept}, indent=1))
        videos += [entry["image_id"] for entry in kept]
        print(f"{name}: {len(kept)} dialogues, {sum(len(entry['dialog']) for entry in kept)} turns")
    write_features(flags.out_dir / "i3d_rgb", videos, read_annotations(flags.charades_dir))


if __name__ == "__main__":
    main()
