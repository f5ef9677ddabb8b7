"""What kind of question an English one is, by its first question word."""

import re

from t2t_avsd.text.tokenizer import tokenize

_ASKING = {
    "what": "what|which|whats",
    "who": "who|whom|whose",
    "how many": "how many",
    "where": "where",
    "when": "when",
    "why": "why",
    "how": "how",
}
KINDS = ("yes or no", "either or", *_ASKING, "other")

_FILLERS = "and|but|so|then|also|ok|okay|well|hi|hello"
_VERBS = "(?:is|are|was|were|do|does|did|has|have|had|can|could|would|should)n?|am|will|any(?:\\w*)"
_OPENING = re.compile(
    rf"(?:^|[,.?!] )(?:(?:{_FILLERS}) )*(?P<verb>{_VERBS})\b|\b(?:{'|'.join(_ASKING.values())})\b"
)


def kind_of(question: str) -> str:
    text = " ".join(tokenize(question))
    if not (found := _OPENING.search(text)):
        return "other"
    if found["verb"]:
        return "either or" if " or " in text[found.end() :] else "yes or no"
    return next(kind for kind, words in _ASKING.items() if found[0] in words.split("|"))
