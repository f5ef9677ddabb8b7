"""Where the guide and a reader meet: a conversation, with these pictures at these times."""

from collections.abc import Generator, Sequence
from typing import NamedTuple, Protocol

from t2t_avsd.asking.answer import Usage
from t2t_avsd.asking.writing import Writing
from t2t_avsd.errors import UserError
from t2t_avsd.models.vlm.footage import Footage
from t2t_avsd.models.vlm.prompt import Exchange


class Script(NamedTuple):
    footage: Footage
    exchanges: Sequence[Exchange]  # The last one is being asked.
    system: str = ""
    writing: Writing = Writing()
    asks_who: bool = False  # A reader may then have to be kept from making up a name.
    may_decline: bool = True  # Whether "the video does not say" could be the honest answer.


class Draft(NamedTuple):
    """An answer, as far as it has been written."""

    text: str = ""
    score: float | None = None
    is_cut: bool = False  # It has reached the longest length, and not its own end.
    usage: Usage | None = None
    is_sure: bool = True  # Later drafts only add to it, where a beam may yet be overtaken.


class NoRoomError(UserError):
    """The script is too long for the reader. It may fit with fewer pictures."""


class TooManyPicturesError(NoRoomError):
    def __init__(self, most: int) -> None:
        super().__init__(f"it takes at most {most} pictures.")
        self.most = most


class ScriptReader(Protocol):
    def write(self, script: Script) -> Generator[Draft]:
        """A draft after each step of the work. `NoRoomError` comes at once, before any of them."""

    def warm_up(self) -> None: ...

    def limit_cache(self, size: int) -> None: ...
