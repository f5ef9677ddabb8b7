"""What an English question's wording says about where to look."""

import re
from typing import Literal, NamedTuple

from t2t_avsd.data.dialogue import Span
from t2t_avsd.models.vlm.named_times import VIDEO, named_time


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POINTING = _words("it its he him his she her they them their theirs that those these")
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
    beginning end ends colour colours color colors kind type sort thing things one ones later
    earlier middle give write list sentence sentences"""
)
# "That" and "it" as in "the man that sings", "is it raining?" and "what is it about?".
_POINTING_NOWHERE = (
    r"\bthat(?= (?:is|are|was|were|has|have|\w+s)\b)|\bit (?:about|raining|snowing)\b"
)
_WHOLE = (
    r"\bsummar(?:y|i[sz]e)|\b(?:overview|recap|gist)\b|\bwhat(?:'s| is) the (?:story|plot)\b"
    rf"|\bwhat takes? place\b|\bdescribe (?:everything|(?:the|this) (?:whole |entire )?{VIDEO})"
)
_NOT_A_FRAGMENT = rf"{VIDEO}|happen|going on|first|last|about"
_DIRECTIONS: dict[Literal["before", "after"], str] = {
    "before": r"\bbefore (?:that|this|then)\b|\b(?:before|earlier)\W*$"
    r"|\b(?:happen\w*|do|comes?|came) before\b",
    "after": r"\bafter (?:that|this)\b|\b(?:next|after|afterwards|later)\W*$|^\W*(?:and )?then\b"
    r"|\b(?:happen\w*|do|comes?|came) (?:after|then)\b",
}
_SOUND = (
    r"\b(?:hear(?:s|d|ing)?|sounds?|noises?|audio|audible|music|voices?|speaks?|speaking|spoken?"
    r"|talk(?:s|ed|ing)?|dialogue|laugh(?:s|ed|ing)?)\b"
)
_SPEECH_OR_WRITING = r"\b(?:language|(?<!you )(?:says?|said|saying))\b"
_WRITING = r"\b(?:sign|text|screen|label|title|slide|caption|subtitle|shirt|poster|page|board)s?\b"


class Wording(NamedTuple):
    subject: str  # The words that a picture could show: "red boat".
    lean: float  # From 0 to 1: how far it is about what an earlier turn named.
    span: Span | None  # The times that it names: "at 3:12".
    direction: Literal["before", "after"] | None  # From its subject, or from the earlier turn.


def is_pictured(word: str) -> bool:
    return word.lower() not in _GRAMMAR


def asks_who(question: str) -> bool:
    return bool(re.match(r"\W*(?:(?:and|so|but)\W+)?whom?\b", question.lower()))


def asks_how_many(question: str) -> bool:
    """Of things that one picture shows, and not of times or events."""
    spread = "times|seconds|minutes|hours|scenes|rooms|different|total|altogether"
    return bool(re.search(rf"\bhow many\b(?!.*\b(?:{spread})\b)", question.lower()))


def asks_about_sound(question: str) -> bool:
    text = question.lower()
    is_speech = re.search(_SPEECH_OR_WRITING, text) and not re.search(_WRITING, text)
    return bool(is_speech or re.search(_SOUND, text))


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def subject_of(text: str) -> str:
    return " ".join(filter(is_pictured, words_in(text.lower())))


def read_wording(question: str, seconds: float) -> Wording:
    """`seconds` is the video's length."""
    span, text = named_time(question.lower(), seconds)
    if re.search(_WHOLE, text):
        return Wording("", 0, span, None)
    subject = subject_of(text)
    direction = next((name for name, rule in _DIRECTIONS.items() if re.search(rule, text)), None)
    words = words_in(re.sub(_POINTING_NOWHERE, "", text))
    pointing = next((place for place, word in enumerate(words) if word in _POINTING), None)
    if pointing is not None:
        # In "Does the dog wag its tail?", the pronoun may well be the question's own subject.
        lean = 1 / 3 if any(map(is_pictured, words[:pointing])) else 2 / 3
    else:
        # "Why?" and "Which colour?" name nothing, and do not ask about the video as a whole.
        lean = float(not subject and not re.search(_NOT_A_FRAGMENT, text))
    return Wording(subject, lean, span, direction)
