"""The stored format of a dataset: its records, and the files that TFDS keeps beside them."""

import hashlib
import json
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from t2t_avsd.data.dialogue import Dialogue, Example, Stream, Turn
from t2t_avsd.data.layouts import PLACEHOLDER

FORMAT = 2
# Stored only where they are set, so that data without them keep the fingerprint of format 1.
_SINCE_FORMAT_2 = ("candidates", "ranking", "independent", "clip")
METADATA_FILE = "metadata.json"
WORD_COUNTS_FILE = "word_counts.json"
DIALOGUES_FILE = "dialogues-{split}.jsonl"  # The text alone, to be read without the frames.
TOKEN_COUNTS_FILE = "tokens-{split}.json"  # For each dialogue, so that batches can be planned.
OFFSETS_FILE = "offsets-{split}.json"  # For each shard, where its records start, and its size.


def features(streams: Sequence[Stream]) -> tfds.features.FeaturesDict:
    text = tfds.features.Text
    frames = {
        stream.name: tfds.features.Tensor(
            shape=(None, stream.width), dtype=np.float32, encoding=tfds.features.Encoding.BYTES
        )
        for stream in streams
    }
    return tfds.features.FeaturesDict(
        {
            "video_id": text(),
            "caption": text(),
            "summary": text(),
            "turns": tfds.features.Sequence(
                {"question": text(), "answer": text(), "is_target": np.bool_}
            ),
            "dialogue": text(doc="The above as JSON, with every reference and evidence span."),
            "frames": frames,
        }
    )


def record(example: Example) -> dict[str, Any]:
    dialogue = example.dialogue
    return {
        "video_id": dialogue.video_id,
        "caption": dialogue.caption,
        "summary": dialogue.summary,
        "turns": {
            "question": [turn.question for turn in dialogue.turns],
            "answer": [turn.answer if turn.answers else PLACEHOLDER for turn in dialogue.turns],
            "is_target": [turn.is_target for turn in dialogue.turns],
        },
        "dialogue": encode_dialogue(dialogue),
        "frames": example.frames,
    }


def encode_dialogue(dialogue: Dialogue) -> str:
    def stored(item: Dialogue | Turn) -> dict[str, Any]:
        return {k: value for k, value in vars(item).items() if value or k not in _SINCE_FORMAT_2}

    return json.dumps(dialogue, default=stored)


def decode_dialogue(text: str | bytes) -> Dialogue:
    fields = json.loads(text)
    turns = (Turn(**{k: _frozen(value) for k, value in t.items()}) for t in fields.pop("turns"))
    return Dialogue(turns=tuple(turns), **fields)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def record_offsets(shard: Path) -> list[int]:
    """A TFRecord is an 8-byte length, a 4-byte checksum, the data and another checksum."""
    offsets = [0]
    with shard.open("rb", buffering=0) as file:
        while header := file.read(8):
            offsets.append(file.seek(offsets[-1] + struct.unpack("<Q", header)[0] + 16))
    return offsets


class Fingerprint:
    """A digest of all that a dataset holds, and of nothing about where or when it was built."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self._digest = hashlib.sha256(json.dumps(list(streams), default=vars).encode())

    def add(self, split: str, example: Example) -> None:
        self._digest.update(f"{split}{encode_dialogue(example.dialogue)}".encode())
        for frames in example.frames.values():
            self._digest.update(str(frames.shape).encode())
            self._digest.update(np.ascontiguousarray(frames).data)

    def __str__(self) -> str:
        return self._digest.hexdigest()
