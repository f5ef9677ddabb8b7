"""A file of questions, from a table or a dialogue file: its conversations, and its rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from t2t_avsd.asking.assistant import check_question
from t2t_avsd.data.dialogue_files import DialogueFile
from t2t_avsd.data.tables import Table
from t2t_avsd.errors import naming

_ANSWERED = ("answer", "evidence")


class Asked(NamedTuple):
    question: str
    row: int | None  # Where its answer goes. None for a turn that is only history.
    given: str | None = None  # The answer that later turns see, if not the model's own.
    choices: tuple[
        tuple[str, str], ...
    ] = ()  # Each candidate, and what is written if it is chosen.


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
        """Every question is checked, so that none stops the work midway.

        Every row of a table is asked. In any other file, as in the decoder, the turns that have no
        answer are asked or, if none lacks one, all.
        """
        file = DialogueFile(path, blank_columns=_ANSWERED)
        dialogues = file.dialogues(require_answers=False)
        slots = (slot for slot, _ in file.slots_of(dialogues))
        rows: list[list[str]] = []
        conversations = []
        for number, dialogue in enumerate(dialogues, 1):
            turns = []
            for place, turn in enumerate(dialogue.turns, 1):
                slot, row = next(slots), None
                if turn.is_target:
                    with naming(slot.where):
                        check_question(turn.question)
                    row = slot.row if file.table else len(rows)
                    within = ["", ""] if dialogue.independent else [str(number), str(place)]
                    rows.append([dialogue.video, *within, turn.question, "", ""])
                # A table that lists its candidates gives an answer by its number.
                choices = ((c, str(n) if file.table else c) for n, c in enumerate(turn.candidates))
                turns.append(Asked(turn.question, row, turn.answer, tuple(choices)))
            for own in [[turn] for turn in turns] if dialogue.independent else [turns]:
                if any(turn.row is not None for turn in own):
                    conversations.append(Conversation(dialogue.video, own, dialogue.caption))
        made = Table(["video", "dialogue", "turn", "question", *_ANSWERED], rows, [])
        return cls(file.table or made, conversations)
