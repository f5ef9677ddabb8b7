"""Reads and writes dialogue files: the challenge's JSON, the CVPR release's, and JSON Lines."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from t2t_avsd.data.dialogue import Dialogue, Span, Turn
from t2t_avsd.data.limits import MAX_DIALOGUE_WORDS, MAX_TURNS, MAX_WORDS, word_count
from t2t_avsd.errors import UserError
from t2t_avsd.files import read_bytes, write_atomically

PLACEHOLDER = "__UNDISCLOSED__"

_LAYOUTS = (
    'Expected {"dialogs": [{"image_id": "ID", "dialog": [{"question": "...", "answer": "..."}]}]}, '
    'or one such dialogue a line, or the CVPR release\'s {"ID": {"data": [turns]}}.'
)
_KINDS: dict[type, str] = {str: "text in quotes", list: "a list"}
_VALUE_START = re.compile(r"\S")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can hold half an emoji; UTF-8 cannot.

Json = dict[str, Any]


class _Required(NamedTuple):
    questions: bool
    answers: bool


def read_dialogues(path: Path) -> list[Dialogue]:
    """A file's dialogues, in order, to learn from: an empty answer is refused."""
    dialogues = DialogueFile(path).dialogues()
    refuse_empty_answers(dialogues, str(path))
    return dialogues


def refuse_empty_answers(dialogues: Iterable[Dialogue], where: str) -> None:
    for dialogue in dialogues:
        for number, turn in enumerate(dialogue.turns, 1):
            if not all(map(str.strip, turn.answers)):
                raise UserError(
                    f"{where}, video {dialogue.video_id}, turn {number}: the answer is empty. "
                    f'Write "{PLACEHOLDER}" where there is none.'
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
    """A file's JSON values as they are stored, so that they can be changed and written back."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """`data` is the file's content, if it has been read already."""
        self._path = path
        self._values = _parse(path, read_bytes(path) if data is None else data)
        first = self._values[0] if self._values else None
        self._is_lines = len(self._values) > 1 or (
            isinstance(first, dict) and not {"image_id", "dialog"}.isdisjoint(first)
        )

    def _entries(self) -> Iterator[tuple[str, Json, str]]:
        """Each dialogue's video id, its fields, and the key that holds its turns."""
        match self._values:
            case lines if self._is_lines:
                listed = lines
            case [{"dialogs": list(listed)}] | [list(listed)]:
                pass
            case [dict(videos)] if any(
                isinstance(fields, dict) and "data" in fields for fields in videos.values()
            ):
                yield from ((video_id, fields, "data") for video_id, fields in videos.items())
                return
            case _:
                raise UserError(f"{self._path} is not a dialogue file. {_LAYOUTS}")
        for number, fields in enumerate(listed, 1):
            yield (
                _field(fields, "image_id", str, f"{self._path}, dialogue {number}"),
                fields,
                "dialog",
            )

    def dialogues(
        self, require_questions: bool = True, require_answers: bool = True
    ) -> list[Dialogue]:
        """In order. Where the file has placeholders, only those turns are targets.

        A system's output may leave out its questions: `require_questions=False` reads them as "".
        A file of questions may leave out its answers, or leave them blank.
        """
        required = _Required(require_questions, require_answers)
        dialogues = [self._dialogue(*entry, required) for entry in self._entries()]
        if not dialogues:
            raise UserError(f"{self._path} holds no dialogues. {_LAYOUTS}")
        if all(turn.answers for dialogue in dialogues for turn in dialogue.turns):
            return dialogues
        return [
            replace(d, turns=tuple(replace(turn, is_target=not turn.answers) for turn in d.turns))
            for d in dialogues
        ]

    def text_with(self, answered: Sequence[Dialogue]) -> str:
        """The file again, with the answer and the evidence of each of `answered`'s targets."""
        for dialogue, (_, fields, turns_key) in zip(answered, self._entries(), strict=True):
            for stored, turn in zip(fields[turns_key], dialogue.turns, strict=True):
                if turn.is_target:
                    stored.pop("reason", None)
                    stored |= {k: value for k, value in _turn_json(turn).items() if k != "question"}
        indent = None if self._is_lines else 2
        return "".join(json.dumps(value, indent=indent) + "\n" for value in self._values)

    def _dialogue(
        self, video_id: str, fields: Json, turns_key: str, required: _Required
    ) -> Dialogue:
        video_id = _text(video_id, "video id", str(self._path)).strip()
        check_video_id(video_id, str(self._path))
        where = f"{self._path}, video {video_id}"
        turns = _field(fields, turns_key, list, where)
        if not 1 <= len(turns) <= MAX_TURNS:
            raise UserError(f"{where}: {len(turns)} turns. A dialogue has 1 to {MAX_TURNS}.")
        caption, summary = (
            "" if fields.get(key) is None else _text(fields[key], key, where)
            for key in ("script" if turns_key == "data" else "caption", "summary")
        )
        read = tuple(
            _turn(turn, f"{where}, turn {number}", required) for number, turn in enumerate(turns, 1)
        )
        said = " ".join(f"{turn.question} {turn.answer or ''}" for turn in read)
        if (words := word_count(said, MAX_DIALOGUE_WORDS)) > MAX_DIALOGUE_WORDS:
            raise UserError(f"{where}: {words} words in all. The limit is {MAX_DIALOGUE_WORDS}.")
        return Dialogue(video_id, read, caption, summary)


def _turn(fields: Json, where: str, required: _Required) -> Turn:
    is_blank = isinstance(fields, dict) and fields.get("answer") in (None, "")
    given = (
        PLACEHOLDER
        if is_blank and not required.answers
        else _field(fields, "answer", object, where)
    )
    answers = [
        _text(answer, "answer", where)
        for answer in (given if given and isinstance(given, list) else [given])
    ]
    question = ""
    if required.questions or "question" in fields:
        question = _text(_field(fields, "question", str, where), "question", where)
    reasons = [] if fields.get("reason") is None else _field(fields, "reason", list, where)
    return Turn(
        question,
        tuple(answer for answer in answers if answer.strip().upper() != PLACEHOLDER),
        evidence=tuple(_span(reason, where) for reason in reasons),
    )


def _span(reason: Json, where: str) -> Span:
    """Kept as given: three of DSTC10's own spans end before they start."""
    times = _field(reason, "timestamp", list, where)
    if len(times) != 2 or not all(type(t) in (int, float) and abs(t) < math.inf for t in times):
        raise UserError(f"{where}: a timestamp is [start, end] in seconds, not {_shown(times)}.")
    return float(times[0]), float(times[1])


def _field(fields: Any, key: str, kind: type, where: str) -> Any:
    if not isinstance(fields, dict):
        raise UserError(f'{where}: expected an object with "{key}", not {_shown(fields)}.')
    if key not in fields:
        raise UserError(f'{where}: "{key}" is missing. Its keys are {_shown(list(fields))}.')
    if not isinstance(fields[key], kind):
        raise UserError(f'{where}: "{key}" must be {_KINDS[kind]}, not {_shown(fields[key])}.')
    return fields[key]


def _text(value: Any, name: str, where: str) -> str:
    if not isinstance(value, str):
        hint = f' Write "{PLACEHOLDER}" where there is none.' if name == "answer" else ""
        raise UserError(f"{where}: the {name} must be {_KINDS[str]}, not {_shown(value)}.{hint}")
    if (words := word_count(value, MAX_WORDS)) > MAX_WORDS:
        raise UserError(f"{where}: the {name} has {words} words. The limit is {MAX_WORDS}.")
    return value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value)


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 80 else f"{text[:80]}..."


def _parse(path: Path, data: bytes) -> list[Any]:
    """Every JSON value in the file: one for JSON, one a dialogue for JSON Lines."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise UserError(f"{path}: the key {key!r} is given twice in {_shown(fields)}.")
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


def _dialogue_json(dialogue: Dialogue) -> Json:
    described = {"caption": dialogue.caption, "summary": dialogue.summary}
    return {
        "image_id": dialogue.video_id,
        **{key: text for key, text in described.items() if text},
        "dialog": [_turn_json(turn) for turn in dialogue.turns],
    }


def _turn_json(turn: Turn) -> Json:
    answers = list(turn.answers) or [PLACEHOLDER]
    fields: Json = {"question": turn.question, "answer": answers if answers[1:] else answers[0]}
    if turn.evidence:
        fields["reason"] = [{"timestamp": list(span)} for span in turn.evidence]
    return fields
