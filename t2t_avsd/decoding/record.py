"""`ANSWERS.record`: how a file's answers were made, and which turns they are.

It lies beside the answers, since a submission's layout is the challenge's.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_avsd import formats
from t2t_avsd.data.dialogue import Dialogue

FORMAT = 1


def record_path(answers: Path) -> Path:
    answers = answers.resolve()
    return answers.with_name(f"{answers.name}.record")


def record_text(dialogues: Sequence[Dialogue], made_with: Mapping[str, Any]) -> str:
    """The targets of `dialogues` are the turns that were answered."""
    answered = [[n for n, turn in enumerate(d.turns, 1) if turn.is_target] for d in dialogues]
    fields = {"format": FORMAT, **made_with, "digest": _digest(dialogues), "answered": answered}
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def answered_turns(answers: Path, dialogues: Sequence[Dialogue]) -> list[set[int]] | None:
    """Each dialogue's answered turns, from 1. None unless there is a record of these answers."""
    path = record_path(answers)
    if not path.is_file():
        return None
    with formats.reading(path, FORMAT) as fields:
        if fields["digest"] != _digest(dialogues):
            return None
        return [set(turns) for turns, _ in zip(fields["answered"], dialogues, strict=True)]


def _digest(dialogues: Sequence[Dialogue]) -> str:
    """Of the answers, and not of the file, so that it holds however the JSON is saved."""
    answers = [(d.video_id, [turn.answers for turn in d.turns]) for d in dialogues]
    return hashlib.sha256(json.dumps(answers).encode()).hexdigest()
