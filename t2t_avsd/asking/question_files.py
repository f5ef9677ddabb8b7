"""A file of questions, from a table or a dialogue file: its conversations, and its rows."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from t2t_avsd.asking.assistant import check_question
from t2t_avsd.data.dialogue_files import DialogueFile
from t2t_avsd.data.limits import MAX_TURNS
from t2t_avsd.data.tables import Table, read_table
from t2t_avsd.errors import UserError, naming
from t2t_avsd.files import read_bytes


class Asked(NamedTuple):
    question: str
    row: int | None  # Where its answer goes. None for a turn that is only history.
    given: str | None = None  # The answer that later turns see, if not the model's own.


@dataclass(frozen=True)
class Conversation:
    video: str
    turns: list[Asked]
    caption: str = ""


@dataclass(frozen=True)
class QuestionFile:
    table: Table  # With the columns `answer` and `evidence`, which are empty.
    conversations: list[Conversation]

    @classmethod
    def read(cls, path: Path) -> QuestionFile:
        """Every question is checked, so that none stops the work midway."""
        data = read_bytes(path)
        start = data[:4096].decode(json.detect_encoding(data), "ignore").lstrip()
        file = (
            _from_dialogues(path, data) if start.startswith(("{", "[")) else _from_table(path, data)
        )
        if not file.table.rows:
            raise UserError(f"{path} has no questions.")
        return replace(file, table=_with_empty_columns(file.table, ("answer", "evidence")))


def _from_table(path: Path, data: bytes) -> QuestionFile:
    """Rows stand alone, unless they have the same video and the same `dialogue`."""
    table = read_table(path, data, ("video", "question"))
    columns = [table.column(name) for name in ("video", "question", "dialogue", "caption")]
    conversations: dict[object, Conversation] = {}
    for number, (row, line) in enumerate(zip(table.rows, table.lines, strict=True)):
        video, question, dialogue, caption = ("" if c is None else row[c].strip() for c in columns)
        key = (video, dialogue) if dialogue else number
        conversation = conversations.setdefault(key, Conversation(video, [], caption))
        conversation.turns.append(Asked(question, number))
        with naming(f"{path}, line {line}"):
            if not video:
                raise UserError("The row names no video.")
            if len(conversation.turns) > MAX_TURNS:
                raise UserError(f"The dialogue has over {MAX_TURNS} turns, which is the limit.")
            check_question(question)
    return QuestionFile(table, list(conversations.values()))


def _from_dialogues(path: Path, data: bytes) -> QuestionFile:
    """As the decoder does, it answers the turns that have no answer or, if none lacks one, all."""
    rows: list[list[str]] = []
    conversations = []
    for number, dialogue in enumerate(DialogueFile(path, data).dialogues(require_answers=False), 1):
        turns = []
        for place, turn in enumerate(dialogue.turns, 1):
            turns.append(Asked(turn.question, len(rows) if turn.is_target else None, turn.answer))
            if turn.is_target:
                with naming(f"{path}, video {dialogue.video_id}, turn {place}"):
                    check_question(turn.question)
                rows.append([dialogue.video_id, str(number), str(place), turn.question])
        conversations.append(Conversation(dialogue.video_id, turns, dialogue.caption))
    table = Table(["video", "dialogue", "turn", "question"], rows, [])
    return QuestionFile(
        table, [c for c in conversations if any(t.row is not None for t in c.turns)]
    )


def _with_empty_columns(table: Table, names: tuple[str, ...]) -> Table:
    added = [name for name in names if table.column(name) is None]
    table = replace(table, header=[*table.header, *added])
    emptied = {table.column(name) for name in names}
    rows = [
        ["" if n in emptied else row[n] for n in range(len(table.header))] for row in table.rows
    ]
    return replace(table, rows=rows)
