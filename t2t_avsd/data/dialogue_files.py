"""The one reader of dialogue files, in any of `layouts`. It writes the challenge's layout."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from t2t_avsd.data import layouts
from t2t_avsd.data.dialogue import Dialogue, Span, Turn, id_of
from t2t_avsd.data.json_values import KINDS, Json, field, is_json, optional_field, parse, shown
from t2t_avsd.data.layouts import PLACEHOLDER, Entry, Slot
from t2t_avsd.data.limits import MAX_DIALOGUE_WORDS, MAX_TURNS, MAX_WORDS, word_count
from t2t_avsd.data.tables import Table, read_table, table_bytes
from t2t_avsd.errors import UserError, naming
from t2t_avsd.files import read_bytes, write_atomically

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can hold half an emoji; UTF-8 cannot.
_EMPTY_ANSWER = f'the answer is empty. Write "{PLACEHOLDER}" where there is none.'


class _Required(NamedTuple):
    questions: bool
    answers: bool


def read_dialogues(path: Path) -> list[Dialogue]:
    """A file's dialogues, in order, to learn from: an empty answer is refused."""
    file = DialogueFile(path)
    dialogues = file.dialogues()
    for slot, turn in file.slots_of(dialogues):
        if not all(map(str.strip, turn.answers)):
            raise UserError(f"{slot.where}: {_EMPTY_ANSWER}")
    with naming(path):
        refuse_shared_ids(dialogues)
    return dialogues


def refuse_empty_answers(dialogues: Iterable[Dialogue], where: str) -> None:
    for dialogue in dialogues:
        for number, turn in enumerate(dialogue.turns, 1):
            if not all(map(str.strip, turn.answers)):
                place = f"{where}, video {dialogue.video_id}, turn {number}"
                raise UserError(f"{place}: {_EMPTY_ANSWER}")


def refuse_shared_ids(dialogues: Iterable[Dialogue]) -> None:
    """Features are saved by id, so clips of one name in two folders would get the same ones."""
    first: dict[str, PureWindowsPath] = {}
    for dialogue in dialogues:
        clip = PureWindowsPath(dialogue.clip)
        if clip.parent.parts and first.setdefault(dialogue.video_id, clip).parent != clip.parent:
            raise UserError(
                f"{first[dialogue.video_id].as_posix()} and {clip.as_posix()} would both have the "
                f"features {dialogue.video_id}.npy. Rename one."
            )


def write_dialogues(dialogues: Iterable[Dialogue], destination: Path) -> None:
    write_atomically(destination, dialogues_text(dialogues))


def dialogues_text(dialogues: Iterable[Dialogue]) -> str:
    """Dialogues in the challenge's layout. A turn with no answer gets the placeholder."""
    entries = [_dialogue_json(dialogue) for dialogue in dialogues]
    document = {"type": "scene_aware_dialog", "version": "0.1", "dialogs": entries}
    return json.dumps(document, indent=2) + "\n"


def check_video_id(video_id: str, where: str) -> None:
    """An id names a feature file, so it must not reach outside the folder."""
    if video_id in ("", ".", "..") or re.search(r"[/\\\x00-\x1f]", video_id):
        raise UserError(f"{where}: the video id {video_id!r} must be a plain name, not a path.")


class DialogueFile:
    """A file as it is stored, so that it can be written back with answers in it."""

    def __init__(
        self, path: Path, data: bytes | None = None, blank_columns: Sequence[str] = ()
    ) -> None:
        """`data` is the file's content, if it has been read already.

        A table's `blank_columns` are emptied, or added, before it is read.
        """
        self._path = path
        self.table: Table | None = None
        self._written: layouts.Cells = {}
        data = read_bytes(path) if data is None else data
        if is_json(data):
            self._values = parse(path, data)
            self._entries = layouts.json_entries(path, self._values)
        else:
            table = read_table(path, data, ("video", "question"))
            blank = dict.fromkeys(range(len(table.rows)), "")
            self.table = table.filled(dict.fromkeys(blank_columns, blank))
            self._entries = layouts.table_entries(path, self.table, self._written)

    def dialogues(
        self, require_questions: bool = True, require_answers: bool = True
    ) -> list[Dialogue]:
        """In order. Where the file has placeholders, only those turns are targets.

        A system's output may leave out its questions: `require_questions=False` reads them as "".
        A file of questions may leave out its answers, or leave them blank.
        """
        required = _Required(require_questions, require_answers)
        dialogues = [d for entry in self._entries for d in self._dialogues(entry, required)]
        if not dialogues:
            lack = "has no questions." if self.table else f"holds no dialogues. {layouts.EXPECTED}"
            raise UserError(f"{self._path} {lack}")
        if all(turn.answers for dialogue in dialogues for turn in dialogue.turns):
            return dialogues
        return [
            replace(d, turns=tuple(replace(turn, is_target=not turn.answers) for turn in d.turns))
            for d in dialogues
        ]

    def slots_of(self, dialogues: Iterable[Dialogue]) -> Iterator[tuple[Slot, Turn]]:
        """Each turn of what `dialogues()` gave, with its place in the file."""
        slots = (slot for entry in self._entries for slot in entry.slots)
        return zip(slots, (turn for d in dialogues for turn in d.turns), strict=True)

    def text_with(self, answered: Sequence[Dialogue]) -> str:
        """The file again, with the answer and the evidence of each of `answered`'s targets."""
        for slot, turn in self.slots_of(answered):
            if turn.is_target:
                slot.write(turn)
        if self.table:
            return table_bytes(self.table.filled(self._written)).decode()
        indent = None if layouts.is_entry(self._values[0]) else 2
        return "".join(json.dumps(value, indent=indent) + "\n" for value in self._values)

    def _dialogues(self, entry: Entry, required: _Required) -> Iterator[Dialogue]:
        """One, unless a video has more independent questions than a dialogue may hold."""
        named = entry.slots[0].where if entry.is_path else str(self._path)
        video = _text(entry.video, "video id", named).strip()
        video_id = id_of(video) if entry.is_path else video
        check_video_id(video_id, named)
        where = f"{self._path}, video {video_id}"
        caption, summary = (
            "" if text is None else _text(text, name, where)
            for name, text in (("caption", entry.caption), ("summary", entry.summary))
        )
        turns = [_turn(slot.fields, slot.where, required) for slot in entry.slots]
        if not entry.independent and (words := _words(turns)) > MAX_DIALOGUE_WORDS:
            raise UserError(f"{where}: {words} words in all. The limit is {MAX_DIALOGUE_WORDS}.")
        clip = "" if video == video_id else video
        for own in _within_limits(turns) if entry.independent else [turns]:
            yield Dialogue(video_id, tuple(own), caption, summary, entry.independent, clip)


def _words(turns: Sequence[Turn]) -> int:
    said = " ".join(f"{turn.question} {turn.answer or ''}" for turn in turns)
    return word_count(said, MAX_DIALOGUE_WORDS)


def _within_limits(turns: list[Turn]) -> list[list[Turn]]:
    if len(turns) <= MAX_TURNS and _words(turns) <= MAX_DIALOGUE_WORDS:
        return [turns]
    half = len(turns) // 2
    return _within_limits(turns[:half]) + _within_limits(turns[half:])


def _turn(fields: Json, where: str, required: _Required) -> Turn:
    if not required.answers and isinstance(fields, dict) and fields.get("answer") in (None, ""):
        fields = fields | {"answer": PLACEHOLDER}
    given = field(fields, "answer", object, where)
    reasons, candidates, ranking = (
        optional_field(fields, key, list, where) for key in ("reason", "candidates", "ranking")
    )
    if candidates and type(given) is int:
        if given not in range(len(candidates)):
            last = len(candidates) - 1
            raise UserError(f"{where}: the answer is {given}, but the candidates are 0 to {last}.")
        given = candidates[given]
    answers = [
        _text(answer, "answer", where)
        for answer in (given if given and isinstance(given, list) else [given])
    ]
    question = ""
    if required.questions or "question" in fields:
        question = _text(field(fields, "question", str, where), "question", where)
    if not all(type(n) is int for n in ranking) or sorted(ranking) != list(range(len(ranking))):
        raise UserError(
            f"{where}: a ranking has each candidate's number once, from 0, not {shown(ranking)}."
        )
    return Turn(
        question,
        tuple(answer for answer in answers if answer.strip().upper() != PLACEHOLDER),
        evidence=tuple(_span(reason, where) for reason in reasons),
        candidates=tuple(_text(candidate, "candidate", where) for candidate in candidates),
        ranking=tuple(ranking),
    )


def _span(reason: Json, where: str) -> Span:
    """Kept as given: three of DSTC10's own spans end before they start."""
    times = field(reason, "timestamp", list, where)
    if len(times) != 2 or not all(type(t) in (int, float) and abs(t) < math.inf for t in times):
        raise UserError(f"{where}: a timestamp is [start, end] in seconds, not {shown(times)}.")
    return float(times[0]), float(times[1])


def _text(value: Any, name: str, where: str) -> str:
    if not isinstance(value, str):
        hint = f' Write "{PLACEHOLDER}" where there is none.' if name == "answer" else ""
        raise UserError(f"{where}: the {name} must be {KINDS[str]}, not {shown(value)}.{hint}")
    if (words := word_count(value, MAX_WORDS)) > MAX_WORDS:
        raise UserError(f"{where}: the {name} has {words} words. The limit is {MAX_WORDS}.")
    return value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value)


def _dialogue_json(dialogue: Dialogue) -> Json:
    optional = {key: getattr(dialogue, key) for key in ("caption", "summary", "independent")}
    return {
        "image_id": dialogue.video_id,
        **{key: value for key, value in optional.items() if value},
        "dialog": [layouts.turn_json(turn) for turn in dialogue.turns],
    }
