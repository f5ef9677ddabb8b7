"""The guide (Eqs. 46 to 48): where in a video each question of a conversation should look."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from t2t_avsd.hparams.question_guided_vlm import QuestionGuidedVLMHParams
from t2t_avsd.models.vlm.named_times import nearby
from t2t_avsd.models.vlm.search_index import Scores, SearchIndex, around, peaks, unit
from t2t_avsd.models.vlm.wording import Wording, is_pictured, read_wording, subject_of, words_in

# Some pictures are close to any text. A share of the likeness to these is taken off every score.
_ANYTHING = ("a video", "a person", "something is happening")
_ANYTHING_SHARE = 0.3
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
            focuses.append(self._focus(index, read_wording(said[number], index.seconds), earlier))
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
        whole, before = range(len(index)), earlier[0] if earlier else None
        rows = index.rows(wording.span) if wording.span else whole
        moment = before.evidence[0] if before and before.evidence != [whole] else None
        scores = self._scores(index, wording.subject) if wording.subject else None
        is_placed = bool(wording.span)
        if (
            wording.direction
            and moment
            and not is_placed
            and (scores is None or wording.lean > 0.5)
        ):
            rows, is_placed = _beside(index, moment, wording.direction), True
        if earlier and before and wording.lean and not is_placed:
            if moment and scores is None:
                return before
            if moment and before.scores is None:  # That turn went by a time, and not by a likeness.
                rows = moment if wording.lean > 0.5 else whole
            elif (leaned_on := self._leaned_on(index, *earlier)) is not None:
                own = leaned_on if scores is None else scores
                scores = (1 - wording.lean) * own + wording.lean * leaned_on

        is_wide = scores is None and len(rows) > 2 * nearby(index.seconds) * index.rate + 1
        count = self._hparams.overview_frames if is_wide else self._hparams.moment_frames
        if not self._hparams.use_guide:
            return Focus(index.spread(whole, count), [whole], None)
        if scores is None:
            return Focus(index.spread(rows, count), [rows], None)
        chosen = peaks(scores, rows, count)
        evidence = around(scores, chosen, rows)
        if wording.direction and not is_placed:  # "What happens after the dog appears?"
            beside = _beside(index, evidence[0], wording.direction)
            wanted = dict.fromkeys([*index.spread(beside, count), chosen[0]])
            return Focus(list(wanted)[: self._hparams.held_frames], [beside, evidence[0]], None)
        return Focus(chosen, evidence, scores)

    def _leaned_on(self, index: SearchIndex, before: Focus, answer: str) -> Scores | None:
        """After a question about the whole video, it is the answer that has named something."""
        if before.scores is None and (named := subject_of(answer)):
            return self._scores(index, named)
        return before.scores

    def _scores(self, index: SearchIndex, text: str) -> Scores:
        return index.similarity(unit(self._encode(text)) - _ANYTHING_SHARE * self._anything)

    @functools.cached_property
    def _anything(self) -> np.ndarray:
        return unit(np.stack([self._encode(text) for text in _ANYTHING])).mean(0)


def _beside(index: SearchIndex, moment: range, direction: str) -> range:
    """The rows just before or just after a moment or, if there are none, the nearest one."""
    reach = max(round(nearby(index.seconds) * index.rate), 1)
    if direction == "before":
        return range(max(moment.start - reach, 0), max(moment.start, 1))
    return range(min(moment.stop, len(index) - 1), min(moment.stop + reach, len(index)))
