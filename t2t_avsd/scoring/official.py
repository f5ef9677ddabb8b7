"""Knows the challenges' reference files by their content, whatever they are called."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Official(NamedTuple):
    name: str
    protocol: str


_BY_DIGEST = {
    "0fc5e6116f1b1012": Official("DSTC7's official references", "dstc7"),
    "0036935de87c4135": Official("DSTC7's labelled test set", "dstc7"),
    "130ba7158e6d6fac": Official("DSTC8's official references", "dstc8"),
    "f07b866360f1d442": Official("DSTC10's official references", "dstc10"),
}


def recognize(last_answers: Iterable[tuple[str, Sequence[str]]]) -> Official | None:
    """From each video's id and its last turn's references, in any order and from any layout."""
    content = sorted((video_id, sorted(answers)) for video_id, answers in last_answers)
    return _BY_DIGEST.get(hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16])
