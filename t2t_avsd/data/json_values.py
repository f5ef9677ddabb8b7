"""Reads the JSON that users give, with errors that say where it is wrong."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from t2t_avsd.errors import UserError

Json = dict[str, Any]

KINDS: dict[type, str] = {str: "text in quotes", list: "a list", bool: "true or false"}
_VALUE_START = re.compile(r"\S")


def is_json(data: bytes) -> bool:
    """Whether it starts as an object or a list does, or is blank."""
    return data[:4096].decode(json.detect_encoding(data), "ignore").lstrip()[:1] in "{["


def field(fields: Any, key: str, kind: type, where: str) -> Any:
    if not isinstance(fields, dict):
        raise UserError(f'{where}: expected an object with "{key}", not {shown(fields)}.')
    if key not in fields:
        raise UserError(f'{where}: "{key}" is missing. Its keys are {shown(list(fields))}.')
    if not isinstance(fields[key], kind):
        raise UserError(f'{where}: "{key}" must be {KINDS[kind]}, not {shown(fields[key])}.')
    return fields[key]


def optional_field(fields: Json, key: str, kind: type, where: str) -> Any:
    """Empty or false where it is absent or null."""
    return kind() if fields.get(key) is None else field(fields, key, kind, where)


def shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 80 else f"{text[:80]}..."


def parse(path: Path, data: bytes) -> list[Any]:
    """Every JSON value in the file: one for JSON, one a dialogue for JSON Lines."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise UserError(f"{path}: the key {key!r} is given twice in {shown(fields)}.")
        return fields

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    values = []
    try:
        text = data.decode(json.detect_encoding(data))
        position = 0
        while found := _VALUE_START.search(text, position):
            value, position = decoder.raw_decode(text, found.start())
            values.append(value)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        place = _last_place(text[: error.pos])
        raise UserError(f"{path}{place}: the JSON is broken or cut short. {error}.") from None
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is not a dialogue file: {error}.") from None
    return values


def _last_place(text: str) -> str:
    """The last video and turn that the readable part of a broken file names."""
    videos = list(re.finditer(r'"image_id"\s*:\s*"([^"]*)"|"([^"]+)"\s*:\s*\{', text))
    if not videos:
        return ""
    last = videos[-1]
    turn = max(text.count(key, last.end()) for key in ('"question"', '"answer"'))
    return f", at or after video {last[1] or last[2]}, turn {max(turn, 1)}"
