"""What an English question's wording says about where to look."""

import re
from typing import Literal, NamedTuple

Place = Literal["start", "end", "before", "after"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POINTING = _words("it its he him his she her they them their theirs that those these one ones")
# No picture shows these, so they only blur a search for the others.
_GRAMMAR = _POINTING | _words(
    """what who whom whose which where when why how many much am is are was were be been being
    do does did done has have had can could will would should a an the this some any each other
    of to in on at for with and or about as by from while up there here s t d ll re ve not no yes
    don doesn didn isn aren wasn i me my we us you your please so if also too else again ever just
    only still now then all whole entire anything something everything anyone someone anybody
    somebody tell say see seen show shows shown showing visible appear appears seem seems look
    looks like video clip film footage scene scenes happen happens happened happening doing going
    go goes come comes came describe summarise summarize summary explain briefly detail main
    overall topic events order first last next before after afterwards start starts begin begins
    beginning end ends colour colours color colors kind type sort thing things"""
)
_VIDEO = r"(?:video|clip|film|footage)"
_PLACES: dict[Place, str] = {
    "start": rf"\b(?:at|in|near) the (?:very )?(?:start|beginning)\b|\b{_VIDEO} (?:start|begin)",
    "end": rf"\b(?:at|in|near|towards?) the (?:very )?end\b|\b{_VIDEO} (?:end|finish)",
    "before": r"\bbefore (?:that|this|then)\b|\bbefore\W*$",
    "after": r"\bafter (?:that|this)\b|\b(?:next|then|after|afterwards)\W*$|^\W*(?:and )?then\b",
}
# "The end of the table" is a place, and not a time.
_NOT_A_TIME = rf"(?! of (?!(?:the|this) {_VIDEO}))"
_CLOCK = re.compile(r"\b(?:(\d{1,2}):)?(\d{1,3}):([0-5]\d)\b(?!\s*[ap]\.?m\b)")
# "That" and "it" as in "the man that sings", "is it raining?" and "what is it about?".
_POINTING_NOWHERE = (
    r"\bthat(?= (?:is|are|was|were|has|have|\w+s)\b)|\bit (?:about|raining|snowing)\b"
)
_SOUND = re.compile(
    r"\b(?:hear\w?|sounds?|noises?|audio|audible|music|voices?|speaks?|speaking|spoken?|language"
    r"|talk(?:s|ed|ing)?|(?<!you )(?:says?|said|saying))\b"
)


class Wording(NamedTuple):
    subject: str  # The words that a picture could show: "red boat".
    leans: bool  # It is about something that an earlier turn named: "What colour was it?"
    place: Place | None
    second: int | None  # A time that it names: "at 3:12".


def is_pictured(word: str) -> bool:
    return word.lower() not in _GRAMMAR


def asks_who(question: str) -> bool:
    return bool(re.match(r"\W*(?:(?:and|so|but)\W+)?whom?\b", question.lower()))


def asks_about_sound(question: str) -> bool:
    return bool(_SOUND.search(question.lower()))


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def read_wording(question: str) -> Wording:
    text, second = question.lower(), None
    if clock := _CLOCK.search(text):
        hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        second = 3600 * hours + 60 * minutes + seconds
    subject = " ".join(filter(is_pictured, words_in(_CLOCK.sub("", text))))
    place = next(
        (p for p, rule in _PLACES.items() if re.search(f"(?:{rule}){_NOT_A_TIME}", text)), None
    )
    points = not _POINTING.isdisjoint(words_in(re.sub(_POINTING_NOWHERE, "", text)))
    # "Why?" and "Which colour?" name nothing, and do not ask about the video as a whole.
    is_fragment = not subject and not re.search(
        rf"{_VIDEO}|happen|going on|summar|first|last|about", text
    )
    return Wording(subject, points or is_fragment, place, second)
