"""The layouts that people keep questions in, each brought to the challenge's.

A layout finds the dialogues in a file, and can put answers back. `dialogue_files` checks the rest.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from t2t_avsd.data.dialogue import Span, Turn
from t2t_avsd.data.json_values import Json, field, optional_field, shown
from t2t_avsd.data.limits import MAX_TURNS
from t2t_avsd.data.tables import Table
from t2t_avsd.errors import UserError
from t2t_avsd.files import read_bytes

PLACEHOLDER = "__UNDISCLOSED__"
EXPECTED = (
    'Expected {"dialogs": [{"image_id": "ID", "dialog": [{"question": "...", "answer": "..."}]}]}, '
    'or the CVPR release\'s {"ID": {"data": [turns]}}, or a list of such dialogues, of '
    '{"video", "question", "answer"} or of {"messages", "videos"}, or a table with the columns '
    "video and question."
)

_ENTRY_KEYS = {"image_id", "dialog", "question", "messages", "conversations"}
_MSVD_NAMES = "youtube_mapping.txt"
_SPEAKERS = {"human": "user", "gpt": "assistant"}
_MEDIA_TAG = re.compile(r"<video>|<image>")
_SECONDS = r"\s*(\d+(?:\.\d+)?)\s*"
_SPAN = re.compile(f"{_SECONDS}-{_SECONDS}")

Cells = dict[str, dict[int, str]]  # By column, then by row.


class Slot(NamedTuple):
    """A turn's place in its file."""

    fields: Any  # As the challenge's layout would have them.
    where: str
    write: Callable[[Turn], None]  # Puts a system's answer there.
    row: int | None = None  # In a table.


@dataclass
class Entry:
    """A dialogue's place in its file."""

    video: str
    slots: list[Slot]
    caption: Any = None
    summary: Any = None
    independent: bool = False
    is_path: bool = False  # Whether `video` may have folders and a suffix.


def is_entry(value: Any) -> bool:
    """Whether it is one item of a list, as each line of JSON Lines is."""
    return isinstance(value, dict) and not _ENTRY_KEYS.isdisjoint(value)


def json_entries(path: Path, values: list[Any]) -> list[Entry]:
    match values:
        case [first, *others] if others or is_entry(first):
            listed = values
        case [{"dialogs": list(listed)}] | [list(listed)]:
            pass
        case [dict(videos)] if any(isinstance(v, dict) and "data" in v for v in videos.values()):
            return [_dialogue(path, *video, "data", "script") for video in videos.items()]
        case _:
            raise UserError(f"{path} is not a dialogue file. {EXPECTED}")
    match listed:
        case [{"messages": _} | {"conversations": _}, *_]:
            chats = (_chat(item, f"{path}, chat {n}") for n, item in enumerate(listed, 1))
            return _joined((chat, None) for chat in chats)
        case [{"question": _} as first, *_] if "dialog" not in first:
            return _joined(_questions(path, listed))
    ids = (field(d, "image_id", str, f"{path}, dialogue {n}") for n, d in enumerate(listed, 1))
    return [_dialogue(path, *video, "dialog", "caption") for video in zip(ids, listed, strict=True)]


def table_entries(path: Path, table: Table, written: Cells) -> list[Entry]:
    """Answers that are put back go to `written`."""
    rows = []
    for row, (cells, line) in enumerate(zip(table.records(), table.lines, strict=True)):
        where = f"{path}, line {line}"
        if not cells["video"]:
            raise UserError(f"{where}: The row names no video.")
        if not cells["question"]:
            raise UserError(f"{where}: The question is empty.")
        slot = Slot(_row_turn(cells, where), where, partial(_write_row, written, row, cells), row)
        entry = Entry(cells["video"], [slot], cells.get("caption"), is_path=True)
        entry.independent = not cells.get("dialogue")
        rows.append((entry, cells.get("dialogue")))
    return _joined(rows)


def turn_json(turn: Turn) -> Json:
    answers = list(turn.answers) or [PLACEHOLDER]
    optional = {
        "reason": [{"timestamp": list(span)} for span in turn.evidence],
        "candidates": list(turn.candidates),
        "ranking": list(turn.ranking),
    }
    fields: Json = {"question": turn.question, "answer": answers if answers[1:] else answers[0]}
    return fields | {key: value for key, value in optional.items() if value}


def evidence_cell(spans: Iterable[Span]) -> str:
    return "; ".join(f"{start:.1f}-{end:.1f}" for start, end in spans)


def _joined(parts: Iterable[tuple[Entry, str | None]]) -> list[Entry]:
    """Joins the parts that name one dialogue, and the independent questions about one video."""
    entries: dict[object, Entry] = {}
    for number, (part, dialogue) in enumerate(parts):
        key = (part.video, (repr(part.caption),) if part.independent else dialogue or number)
        if (entry := entries.setdefault(key, part)) is not part:
            entry.slots += part.slots
        if len(entry.slots) > MAX_TURNS and not entry.independent:
            where = entry.slots[MAX_TURNS].where
            raise UserError(f"{where}: The dialogue has over {MAX_TURNS} turns, the limit.")
    return list(entries.values())


def _dialogue(path: Path, video_id: str, fields: Any, turns_key: str, caption_key: str) -> Entry:
    """The challenge's layout, or the CVPR release's."""
    where = f"{path}, video {video_id.strip()}"
    turns = field(fields, turns_key, list, where)
    if not 1 <= len(turns) <= MAX_TURNS:
        raise UserError(f"{where}: {len(turns)} turns. A dialogue has 1 to {MAX_TURNS}.")
    slots = [
        Slot(turn, f"{where}, turn {number}", partial(_write_turn, turn))
        for number, turn in enumerate(turns, 1)
    ]
    independent = optional_field(fields, "independent", bool, where)
    return Entry(video_id, slots, fields.get(caption_key), fields.get("summary"), independent)


def _write_turn(stored: Json, turn: Turn) -> None:
    stored.pop("reason", None)
    stored.pop("ranking", None)
    stored |= {key: value for key, value in turn_json(turn).items() if key != "question"}


def _questions(path: Path, listed: Sequence[Any]) -> Iterator[tuple[Entry, None]]:
    """A list of independent questions, as MSVD-QA and MSRVTT-QA are, which number their videos."""
    msvd_names = _msvd_names(path.with_name(_MSVD_NAMES))
    for number, fields in enumerate(listed, 1):
        where = f"{path}, question {number}"
        field(fields, "question", str, where)
        key = next(filter(fields.__contains__, ("video", "video_name", "video_id")), "video")
        if key == "video_id" and type(video := fields[key]) is int:
            if msvd_names and f"vid{video}" not in msvd_names:
                raise UserError(f"{where}: the {_MSVD_NAMES} beside it has no vid{video}.")
            key = "video"  # It stays, so that the answers name their videos in any folder.
            fields[key] = msvd_names.get(f"vid{video}", f"video{video}")
        slot = Slot({"answer": PLACEHOLDER} | fields, where, partial(_write_turn, fields))
        video = field(fields, key, str, where)
        yield Entry(video, [slot], fields.get("caption"), independent=True, is_path=True), None


def _msvd_names(path: Path) -> dict[str, str]:
    """Each line is a clip's name and then its number, as in `vid1201`."""
    lines = read_bytes(path).decode("utf-8-sig", "replace").splitlines() if path.is_file() else []
    return {words[-1]: words[0] for words in map(str.split, lines) if words}


def _chat(fields: Any, where: str) -> Entry:
    """OpenAI's messages or ShareGPT's. A lone question is an independent one."""
    is_sharegpt = isinstance(fields, dict) and "conversations" in fields
    messages = field(fields, "conversations" if is_sharegpt else "messages", list, where)
    has_from = any(isinstance(message, dict) and "from" in message for message in messages)
    role, content, answerer = ("from", "value", "gpt") if has_from else ("role", "content", None)
    named = fields.get("videos") or fields.get("video") or []
    videos = list(named) if isinstance(named, list) else [named]
    said: list[tuple[Json, str]] = []
    for number, message in enumerate(messages, 1):
        place, due = f"{where}, message {number}", "assistant" if len(said) % 2 else "user"
        if (speaker := field(message, role, str, place)) == "system":
            continue
        if _SPEAKERS.get(speaker, speaker) != due:
            raise UserError(f"{place}: {speaker!r} speaks where the {due} is due. They take turns.")
        said.append((message, _said(field(message, content, object, place), videos, place)))
    if not videos or not all(isinstance(video, str) and video == videos[0] for video in videos):
        raise UserError(f'{where}: a chat needs one path in "videos", not {shown(videos)}.')
    if not said:
        raise UserError(f"{where} has no question.")

    def write(message: Json | None, turn: Turn) -> None:
        if message is None:
            messages.append(message := {role: answerer or "assistant"})
        message[content] = turn.answer

    slots = []
    pairs = itertools.zip_longest(said[::2], said[1::2], fillvalue=(None, PLACEHOLDER))
    for number, ((_, question), (reply, answer)) in enumerate(pairs, 1):
        turn = {"question": question, "answer": answer}
        slots.append(Slot(turn, f"{where}, turn {number}", partial(write, reply)))
    return Entry(videos[0], slots, independent=len(slots) == 1, is_path=True)


def _said(content: Any, videos: list[Any], where: str) -> str:
    """A message's words. A video among its parts joins `videos`."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"type": "text", "text": str(text)}:
                texts.append(_MEDIA_TAG.sub("", text).strip())
            case {"type": "video"}:
                videos += [part[key] for key in ("video", "path") if part.get(key)]
            case _:
                raise UserError(f"{where}: expected text or a video, not {shown(part)}.")
    return " ".join(texts).strip()


def _candidates(cells: dict[str, str]) -> list[str]:
    """NExT-QA's columns a0, a1..."""
    names = itertools.takewhile(cells.get, (f"a{number}" for number in itertools.count()))
    return [cells[name] for name in names]


def _row_turn(cells: dict[str, str], where: str) -> Json:
    answer, candidates = cells.get("answer", PLACEHOLDER), _candidates(cells)
    spans = [_SPAN.fullmatch(part) for part in cells.get("evidence", "").split(";") if part]
    if not all(spans):
        raise UserError(
            f"{where}: evidence is in seconds, as in 12-15.5; 40-42, not {cells['evidence']!r}."
        )
    return {
        "question": cells["question"],
        "answer": _number(answer) if candidates else answer,
        "reason": [{"timestamp": list(map(float, span.groups()))} for span in spans if span],
        "candidates": candidates,
        "ranking": list(map(_number, cells.get("ranking", "").split())),
    }


def _number(cell: str) -> int | str:
    """A candidate's, if the cell holds one. pandas writes 2.0 in a column that has blanks."""
    return int(float(cell)) if re.fullmatch(r"[0-9]{1,9}(\.0+)?", cell) else cell


def _write_row(written: Cells, row: int, cells: dict[str, str], turn: Turn) -> None:
    new = {
        "answer": str(turn.ranking[0]) if turn.ranking else turn.answer or "",
        "evidence": evidence_cell(turn.evidence),
        "ranking": " ".join(map(str, turn.ranking)),
    }
    for name, cell in new.items():
        if cell or name in cells or name == "answer":
            written.setdefault(name, {})[row] = cell
