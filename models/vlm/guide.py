"""The guide (Eqs. 46 to 48): where in a video each question of a conversation should look."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from t2t_avsd.hparams.question_guided_vlm import QuestionGuidedVLMHParams
from t2t_avsd.models.vlm.search_index import Scores, SearchIndex, around, peaks, unit
from t2t_avsd.models.vlm.wording import Wording, is_pictured, read_wording, words_in

# Some pictures are close to any text. A share of the likeness to these is taken off every score.
_ANYTHING = ("a video", "a person", "something is happening")
_ANYTHING_SHARE = 0.3
_OWN_SHARE = 1 / 3  # Of a follow-up's scores. The rest is the earlier turn's.
_NEARBY_SECONDS = 12  # How far "at the start", "at the end", "before" and "next" reach.
_NAMED_SECONDS = 2  # On either side of a time that a question names.
_STRIP_WORDS = 32  # A pass of the text tower each.


class Focus(NamedTuple):
    """Where one question looks."""

    rows: list[int]  # The pictures that it wants, best first.
    evidence: list[range]  # Strongest first.
    scores: Scores | None  # None if it names nothing to look for.


class Guide:
    def __init__(
        self, encode: Callable[[str], np.ndarray], scale: float, hparams: QuestionGuidedVLMHParams
    ) -> None:
        """`encode` gives a text's vector, and `scale` turns a cosine into a logit."""
        self._encode, self._scale, self._hparams = encode, scale, hparams

    def follow(self, index: SearchIndex, said: Sequence[str]) -> list[Focus]:
        """For each question of `said`: question, answer, ... question. None sees a later turn."""
        focuses: list[Focus] = []
        for number in range(0, len(said), 2):
            earlier = (focuses[-1], said[number - 1]) if focuses else None
            focuses.append(self._focus(index, read_wording(said[number]), earlier))
        return focuses

    def attention(self, index: SearchIndex, question: str, focus: Focus) -> npt.NDArray[np.float32]:
        """[words + 1, rows]: each word's own, and then the whole question's (Eqs. 47 and 48)."""
        words = [word.lower() for word in words_in(question)]
        pictured = list(dict.fromkeys(filter(is_pictured, words)))[:_STRIP_WORDS]
        even = np.zeros(len(index), np.float32)
        by_word = {word: self._scores(index, word) for word in pictured}
        whole = even if focus.scores is None else focus.scores
        logits = self._scale * np.stack([*(by_word.get(word, even) for word in words), whole])
        if focus.scores is None:
            logits[-1] = [0 if row in focus.evidence[0] else -np.inf for row in range(len(index))]
        weights = np.exp(logits - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def _focus(
        self, index: SearchIndex, wording: Wording, earlier: tuple[Focus, str] | None
    ) -> Focus:
        hparams, whole = self._hparams, range(len(index))
        rows = _stretch(index, wording, earlier[0] if earlier else None)
        scores = self._scores(index, wording.subject) if wording.subject else None
        if earlier and wording.leans and rows == whole:
            before, answer = earlier
            if scores is None and before.evidence != [whole]:
                return before
            # After a question about the whole video, it is the answer that has named something.
            named = read_wording(answer).subject if before.scores is None else ""
            leaned_on = self._scores(index, named) if named else before.scores
            if before.scores is None and before.evidence != [whole]:
                rows = before.evidence[0]
            elif leaned_on is not None:
                own = leaned_on if scores is None else scores
                scores = _OWN_SHARE * own + (1 - _OWN_SHARE) * leaned_on

        count = hparams.moment_frames
        if scores is None and rows == whole:
            count = hparams.overview_frames
        if not hparams.use_guide:
            return Focus(index.spread(whole, count), [whole], None)
        if scores is None:
            return Focus(index.spread(rows, count), [rows], None)
        chosen = peaks(scores, rows, count)
        return Focus(chosen, around(scores, chosen, rows), scores)

    def _scores(self, index: SearchIndex, text: str) -> Scores:
        return index.similarity(unit(self._encode(text)) - _ANYTHING_SHARE * self._anything)

    @functools.cached_property
    def _anything(self) -> np.ndarray:
        return unit(np.stack([self._encode(text) for text in _ANYTHING])).mean(0)


def _stretch(index: SearchIndex, wording: Wording, before: Focus | None) -> range:
    """The rows to which the wording confines a question."""
    rows = len(index)
    if wording.second is not None and wording.second <= index.seconds:
        first = index.row(max(wording.second - _NAMED_SECONDS, 0))
        return range(first, index.row(wording.second + _NAMED_SECONDS) + 1)
    reach = max(min(round(_NEARBY_SECONDS * index.rate), rows // 5), 1)
    if wording.place == "start":
        return range(reach)
    if wording.place == "end":
        return range(rows - reach, rows)
    if wording.place and before and before.evidence != [range(rows)]:
        last = before.evidence[0]
        if wording.place == "before":
            return range(max(last.start - reach, 0), max(last.start, 1))
        return range(min(last.stop, rows - 1), min(last.stop + reach, rows))
    return range(rows)
