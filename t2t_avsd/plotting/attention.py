"""Figure 3: each question word's attention over the frames."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from t2t_avsd.errors import UserError
from t2t_avsd.plotting.canvas import ORANGE, WIDTH, shortened, styled, wrapped
from t2t_avsd.plotting.evidence import draw_shares
from t2t_avsd.plotting.film_strip import FilmStrip
from t2t_avsd.plotting.inspection import Inspection
from t2t_avsd.text.tokenizer import detokenize

_ROW_HEIGHT, _STRIP_HEIGHT, _MARGINS = 0.19, 0.5, 1.0  # Inches.


@styled()
def attention_figure(seen: Inspection, strip: FilmStrip | None = None) -> Figure:
    """Where the true segments are known, they are outlined, and each word's share is beside it."""
    words, frames = seen.frames.shape
    if not frames:
        raise UserError("This video has no frames in the stream that the model attends to.")
    seconds = frames / seen.rate if seen.rate else strip and strip.seconds
    end, inside = seconds or frames, seen.inside_evidence()

    heights = [max(_ROW_HEIGHT * words, 1.0), *[_STRIP_HEIGHT] * bool(strip)]
    widths = [1.0, *[0.24] * (inside is not None), 0.02]
    figure = Figure((WIDTH, sum(heights) + _MARGINS))
    grid = figure.add_gridspec(
        len(heights), len(widths), height_ratios=heights, width_ratios=widths
    )
    lines = [f"Question: {detokenize(seen.turn.question)}", f"Answer: {detokenize(seen.answer)}"]
    figure.suptitle("\n".join(map(wrapped, lines)), x=0.01, horizontalalignment="left")

    axes = time_axes = figure.add_subplot(grid[0, 0])
    extent = (0, end, words - 0.5, -0.5)
    image = axes.imshow(
        seen.frames, "Blues", vmin=0, extent=extent, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(words), [shortened(token, 20) for token in seen.tokens])
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(True)
    figure.colorbar(image, figure.add_subplot(grid[0, -1]), label="Attention weight")

    if inside is not None:
        for start, stop in seen.turn.evidence:
            outline = Rectangle((start, -0.5), stop - start, words, fill=False, color=ORANGE)
            axes.add_patch(outline).set(linewidth=1.2, zorder=3)
        axes.set_title("Outlined: the true segments", color=ORANGE, fontsize=8)
        beside = figure.add_subplot(grid[0, 1], sharey=axes)
        draw_shares(beside, seen.frames[:, inside].sum(axis=1), np.full(words, inside.mean()))
        beside.set_title(f"Share inside them\n(chance: {inside.mean():.0%})", fontsize=8)
        beside.tick_params(labelleft=False)
    if strip:
        time_axes = figure.add_subplot(grid[1, 0], sharex=axes)
        _draw_strip(time_axes, strip)
        axes.tick_params(labelbottom=False)
    time_axes.set(xlim=(0, end), xlabel="Time (s)" if seconds else "Frame")
    axes.set_ylim(extent[2:])
    if strip:
        _keep_proportions(figure, time_axes, strip, end)
    return figure


def _draw_strip(axes: Axes, strip: FilmStrip) -> None:
    edges = np.linspace(0, strip.seconds, len(strip.stills) + 1)
    for still, start, stop in zip(strip.stills, edges, edges[1:], strict=False):
        axes.imshow(still, extent=(start, stop, 0, 1), aspect="auto")
    axes.vlines(edges[1:-1], 0, 1, color="white", linewidth=1)
    axes.set(yticks=[], ylim=(0, 1))
    axes.spines["left"].set_visible(False)


def _keep_proportions(figure: Figure, axes: Axes, strip: FilmStrip, end: float) -> None:
    """The time axis fixes a still's width, so the strip's height follows from the layout."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    box, (height, width, _) = axes.get_position(), strip.stills[0].shape
    inches = box.width * WIDTH * strip.seconds / end / len(strip.stills) * height / width
    share = min(inches / figure.get_figheight(), 1.15 * box.height)
    axes.set_position((box.x0, box.y1 - share, box.width, share))
