"""Reads a conversation's earlier turns, in any of the shapes that people keep them in."""

from collections.abc import Iterable, Mapping
from typing import Any

from t2t_avsd.errors import UserError

_SHAPES = (
    "Give a history as [question, answer, ...], as (question, answer) pairs, "
    'as {"question": ..., "answer": ...} or as {"role": ..., "content": ...}.'
)


def flat_history(history: Iterable[Any]) -> list[str]:
    """Question, answer, question, answer..."""
    if isinstance(history, str | bytes | Mapping) or not isinstance(history, Iterable):
        raise UserError(f"The history must be a list. {_SHAPES}")
    said: list[str] = []
    for number, item in enumerate(history, 1):
        speaker = "assistant" if len(said) % 2 else "user"
        match item:
            case str(text):
                said.append(text)
            case {"role": role, "content": str(text)}:
                if role != speaker:
                    raise UserError(
                        f"Item {number} of the history has the role {role!r}, where {speaker!r} "
                        "is due. The two take turns."
                    )
                said.append(text)
            case {"question": str(question), "answer": str(answer)} | [
                str(question),
                str(answer),
            ] if speaker == "user":
                said += [question, answer]
            case _:
                raise UserError(f"Cannot read item {number} of the history. {_SHAPES}")
    if len(said) % 2:
        raise UserError("A history is a list of questions, each with its answer.")
    return said
