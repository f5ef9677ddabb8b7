"""The ways in which answers about videos are scored. Scores of two protocols never compare."""

import re
from dataclasses import dataclass, replace

from t2t_avsd.errors import unknown_name
from t2t_avsd.scoring.metrics import METRICS

# The challenges' lists: regular expressions, each for a whole token. DSTC7 left its full stop
# unescaped, so it deletes every one-character token.
DSTC7_STOP_WORDS = (",", ".")
DSTC8_STOP_WORDS = (",", r"\.")


@dataclass(frozen=True)
class Protocol:
    name: str
    stop_words: tuple[str, ...] = ()
    uses_ptb: bool = False  # Whitespace tokens otherwise.
    last_turn_only: bool = False
    metrics: tuple[str, ...] = METRICS
    # References count as typed text if the corpus's tokeniser changes more than this share of them.
    typed_share: float = 0.0

    @property
    def scores_text(self) -> bool:
        """By overlap with the references, and not as right or wrong."""
        return not set(self.metrics).isdisjoint(METRICS)

    @property
    def has_candidates(self) -> bool:
        return not set(self.metrics).isdisjoint(("choice", "ranks"))

    def without_stop_words(self, text: str) -> str:
        if not self.stop_words:
            return text
        # On bytes, as in the organisers' Python 2, where "é" is two characters and stays.
        is_stop_word = re.compile("|".join(self.stop_words).encode()).fullmatch
        return " ".join(token for token in text.split() if not is_stop_word(token.encode()))


# DSTC10's own references hold a little typed text (0.6% of them), and must be scored as they are.
_DSTC7 = Protocol("dstc7", DSTC7_STOP_WORDS, uses_ptb=True, last_turn_only=True, typed_share=0.1)
_DSTC8 = replace(_DSTC7, name="dstc8", stop_words=DSTC8_STOP_WORDS)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("nlgeval"),
        Protocol("prototype", DSTC7_STOP_WORDS, uses_ptb=True),
        Protocol("prototype_nlgeval", DSTC7_STOP_WORDS),
        _DSTC7,
        _DSTC8,
        replace(_DSTC8, name="dstc10", metrics=(*METRICS, "iou")),
        Protocol("short_answer", metrics=("accuracy",)),
        Protocol("multiple_choice", metrics=("choice",)),
        Protocol("ranking", metrics=("ranks",)),
    )
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown_name("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
