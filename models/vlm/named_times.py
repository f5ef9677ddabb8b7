"""The part of a video that an English question names by its time: "at 3:12", "at the end"."""

import re
from typing import NamedTuple

from t2t_avsd.data.dialogue import Span

VIDEO = r"(?:video|clip|film|footage)"
_NEARBY_SECONDS = 12  # How far "at the start", "at the end", "before" and "after" reach.
_AROUND_SECONDS = 2  # On either side of a time.

_NUMBERS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10}
_NUMBERS |= {"few": 5, "fifteen": 15, "twenty": 20, "thirty": 30}
_UNITS = {"s": 1, "m": 60, "h": 3600}
_UNIT = r"(?:seconds?|secs?|minutes?|mins?|hours?)"
_AMOUNT = rf"(?:\d+(?:\.\d+)?|{'|'.join(_NUMBERS)}) ?{_UNIT}"
_CLOCK = r"(?:\d{1,2}:)?\d{1,3}:[0-5]\d(?!\s*[ap]\.?m\b)"
_TIME = rf"(?:{_CLOCK}|{_AMOUNT})"
# "The end of the table" is a place, and not a time.
_OF_THE_VIDEO = rf"\b(?! of (?!it\b|(?:the|this) {VIDEO}))"
_IN_THE = r"\b(?:at|in|near|towards?|from) the (?:very )?"
_PARTS = {
    "start": rf"{_IN_THE}(?:start|beginning){_OF_THE_VIDEO}"
    rf"|\b(?:{VIDEO}|it) (?:start|begin)s?\b(?! \w+ing)"
    r"|\b(?:opening|first) (?:scene|shot|frame)\b",
    "middle": rf"{_IN_THE}middle{_OF_THE_VIDEO}|\bhalfway\b",
    "end": rf"{_IN_THE}end{_OF_THE_VIDEO}|\b(?:{VIDEO}|it) (?:end|finish)(?:e?s)?\b(?! up)"
    r"|\b(?:closing|final|last) (?:scene|shot|frame)\b|\bthe ending\b",
}


class NamedTime(NamedTuple):
    span: Span | None  # It may lie past the video's end.
    rest: str  # The question without the words that name it.


def nearby(seconds: float) -> float:
    """In a video of that length."""
    return min(_NEARBY_SECONDS, seconds / 5)


def named_time(text: str, seconds: float) -> NamedTime:
    """`text` is in lower case, and `seconds` is the video's length."""
    reach = nearby(seconds)

    def without(found: re.Match[str], start: float, end: float) -> NamedTime:
        return NamedTime((max(start, 0), end), text.replace(found[0], " "))

    if found := re.search(rf"\b(?:between|from) ({_TIME}) (?:and|to|until) ({_TIME})\b", text):
        return without(found, *sorted(map(_seconds, found.groups())))
    if found := re.search(rf"\b(first|last|final) ({_AMOUNT}|minute|hour|half)\b", text):
        length = seconds / 2 if found[2] == "half" else _seconds(found[2])
        return without(
            found, *((0, length) if found[1] == "first" else (seconds - length, seconds))
        )
    if found := re.search(r"\bsecond half\b", text):
        return without(found, seconds / 2, seconds)
    if found := re.search(rf"\b(after|before|at|around) (?:the )?({_TIME})\b|\b({_CLOCK})\b", text):
        time = _seconds(found[2] or found[3])
        sides = {"after": (0, reach), "before": (reach, 0)}
        earlier, later = sides.get(found[1], (_AROUND_SECONDS, _AROUND_SECONDS))
        return without(found, time - earlier, time + later)
    parts = {name: found for name, rule in _PARTS.items() if (found := re.search(rule, text))}
    if len(parts) != 1:
        return NamedTime((0, seconds) if parts else None, text)
    [(name, found)] = parts.items()
    start = {"start": 0, "middle": (seconds - reach) / 2, "end": seconds - reach}[name]
    return without(found, start, start + reach)


def _seconds(time: str) -> float:
    if ":" in time:
        return sum(int(part) * 60**place for place, part in enumerate(reversed(time.split(":"))))
    found = re.fullmatch(rf"(.*?) ?({_UNIT})", time)
    assert found
    return (_NUMBERS.get(found[1]) or float(found[1] or 1)) * _UNITS[found[2][0]]
