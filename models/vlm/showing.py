"""Which pictures go with each turn of a conversation, given those that the reader already holds."""

from collections.abc import Sequence
from typing import NamedTuple

from t2t_avsd.hparams.question_guided_vlm import QuestionGuidedVLMHParams
from t2t_avsd.models.vlm.guide import Focus
from t2t_avsd.models.vlm.search_index import SearchIndex

_WORTH_A_LOOK = 0.01  # In cosine: how much better than the pictures in hand another must score.


class Showing(NamedTuple):
    rows: list[list[int]]  # For each turn, in order of time.
    dropped: int = 0  # The pictures that were let go to make room for the last turn's.
    limit: int = 0  # The most pictures that the reader takes, if that has left some out.

    @property
    def held(self) -> int:
        return sum(map(len, self.rows))

    def in_view(self, is_short: bool) -> list[int]:
        """Those that the last turn is about: all of a short clip's, or else the latest."""
        if is_short:
            return sorted(row for rows in self.rows for row in rows)
        return next((rows for rows in reversed(self.rows) if rows), [])

    def with_only(self, row: int) -> Showing:
        """That picture comes with the last turn, and no turn has another."""
        return Showing([*([] for _ in self.rows[1:]), [row]], self.dropped)

    def with_at_most(self, count: int, focus: Focus, is_short: bool) -> Showing:
        """Of those in view, the likest to the question or else an even spread, and no others."""
        rows = self.in_view(is_short)
        if focus.scores is not None:
            kept = set(sorted(rows, key=focus.scores.__getitem__)[-count:])
        else:
            kept = {rows[(2 * number + 1) * len(rows) // (2 * count)] for number in range(count)}
        turns = {row: turn for turn, shown in enumerate(self.rows) for row in shown if row in kept}
        thinned = [
            [row for row in shown if turns.get(row) == n] for n, shown in enumerate(self.rows)
        ]
        return self._replace(rows=thinned, limit=count)

    def without_oldest(self) -> Showing:
        oldest = next(number for number, rows in enumerate(self.rows) if rows)
        kept = [[] if number == oldest else rows for number, rows in enumerate(self.rows)]
        return self._replace(rows=kept, dropped=self.dropped + len(self.rows[oldest]))


def plan_showing(
    index: SearchIndex, focuses: Sequence[Focus], hparams: QuestionGuidedVLMHParams
) -> Showing:
    """A turn's pictures never depend on a later turn, until they are let go."""
    is_short = index.seconds <= hparams.short_seconds
    overview = index.spread(range(len(index)), hparams.clip_frames)

    def wanted(focus: Focus, showing: Showing) -> list[int]:
        if is_short:
            return _for_clip(focus, overview, showing)
        # Of several moments, the reader takes a question to be about the one that it saw last.
        latest = showing.in_view(is_short)
        is_same_moment = (
            len(latest) == len(focus.rows)
            and focus.scores is not None
            and not _is_missed(focus, latest)
        )
        return [] if is_same_moment or set(focus.rows) == set(latest) else sorted(focus.rows)

    showing = Showing([])
    for focus in focuses:
        showing = Showing(showing.rows)
        if showing.held + len(wanted(focus, showing)) > hparams.held_frames:
            # Letting go makes the reader read everything again, so half go at once.
            while (
                showing.held
                and showing.held + len(wanted(focus, showing)) > hparams.held_frames // 2
            ):
                showing = showing.without_oldest()
        showing = showing._replace(rows=[*showing.rows, wanted(focus, showing)])
    return showing


def _for_clip(focus: Focus, overview: list[int], showing: Showing) -> list[int]:
    """All of a short clip stays in view, and a question adds a picture that is clearly better."""
    held = [row for rows in showing.rows for row in rows]
    new = [] if len(held) >= len(overview) else list(overview)
    if not _is_missed(focus, held + new):
        return new
    if new:
        new.remove(min(new, key=lambda row: abs(row - focus.rows[0])))
    return sorted([*new, focus.rows[0]])


def _is_missed(focus: Focus, in_view: list[int]) -> bool:
    """Whether the question's best picture shows something that those in view do not."""
    if any(row in focus.evidence[0] for row in in_view):
        return False
    scores = focus.scores
    return scores is None or scores[focus.rows[0]] > scores[in_view].max() + _WORTH_A_LOOK
