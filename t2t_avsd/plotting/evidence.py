"""How much attention falls inside a question's true segments, against chance."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from t2t_avsd.errors import UserError
from t2t_avsd.plotting.canvas import BLUE, ORANGE, WIDTH, shortened, styled
from t2t_avsd.plotting.inspection import Inspection

_WORDS_SHOWN = 20  # The commonest.


@dataclass(frozen=True)
class Share:
    inside: float  # The mean weight on the true segments' frames.
    chance: float  # What even attention would put there.
    tokens: int

    def __str__(self) -> str:
        return f"{self.inside:.1%}, against {self.chance:.1%} by chance ({self.tokens:,} tokens)"


@dataclass(frozen=True)
class Shares:
    turns: int
    overall: Share
    by_word: dict[str, Share]  # Of the commonest words, the highest share first.


def measure_shares(inspections: Iterable[Inspection]) -> Shares:
    """Over every token of every question that has true segments."""
    pairs, turns = defaultdict(list), 0
    for seen in inspections:
        if (inside := seen.inside_evidence()) is not None:
            turns += 1
            for token, weights in zip(seen.tokens, seen.frames, strict=True):
                pairs[token].append((weights[inside].sum(), inside.mean()))
    if not turns:
        raise UserError('This needs turns with evidence times ("reason"), and a known frame rate.')
    commonest = sorted(pairs, key=lambda word: -len(pairs[word]))[:_WORDS_SHOWN]
    by_word = sorted(((w, _share(pairs[w])) for w in commonest), key=lambda item: -item[1].inside)
    return Shares(turns, _share([pair for own in pairs.values() for pair in own]), dict(by_word))


@styled()
def evidence_figure(shares: Shares) -> Figure:
    rows = [("All words", shares.overall), *shares.by_word.items()]
    figure = Figure((WIDTH / 2, 0.15 * len(rows) + 0.9))
    axes = figure.add_subplot()
    draw_shares(axes, [share.inside for _, share in rows], [share.chance for _, share in rows])
    axes.set_yticks(range(len(rows)), [shortened(word, 20) for word, _ in rows])
    axes.get_yticklabels()[0].set_fontweight("bold")
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Attention inside the true segments")
    axes.set_title(f"{shares.turns:,} questions")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderpad=0, borderaxespad=0.6)
    return figure


def draw_shares(axes: Axes, inside: npt.ArrayLike, chance: npt.ArrayLike) -> None:
    """A bar for each row, crossed by a mark at chance."""
    rows = np.arange(np.size(inside))
    axes.barh(rows, inside, height=0.65, color=BLUE)
    axes.vlines(chance, rows - 0.5, rows + 0.5, color=ORANGE, linewidth=1.2, label="Chance")
    axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0)


def _share(pairs: Sequence[tuple[float, float]]) -> Share:
    inside, chance = np.mean(pairs, axis=0).tolist()
    return Share(inside, chance, len(pairs))
