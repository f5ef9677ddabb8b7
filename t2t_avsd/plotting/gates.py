"""Figure 4: the gate's weights for several questions, grouped by topic."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.errors import UserError
from t2t_avsd.plotting.canvas import WIDTH, shortened, styled
from t2t_avsd.plotting.inspection import Inspection, inspect, only_turn
from t2t_avsd.plotting.topics import Topics, choose_questions
from t2t_avsd.text.tokenizer import detokenize

_ROW_HEIGHT, _HEADING_HEIGHT, _MARGINS = 0.15, 0.24, 0.45  # Inches.


def inspect_topics(
    answerer: Answerer, dataset: Dataset, split: str, topics: Topics, count: int
) -> dict[str, list[Inspection]]:
    chosen = choose_questions(dataset.dialogues(split), topics, count)
    dialogues, turns = zip(*itertools.chain(*chosen.values()), strict=True)
    examples = dataset.read(split, [stream.name for stream in answerer.model.streams], dialogues)
    seen = inspect(answerer, map(only_turn, examples, turns, strict=True))
    return {topic: list(itertools.islice(seen, len(places))) for topic, places in chosen.items()}


@styled()
def gates_figure(by_topic: Mapping[str, Sequence[Inspection]]) -> Figure:
    sizes = [len(members) for members in by_topic.values()]
    figure = Figure((WIDTH, _ROW_HEIGHT * sum(sizes) + _HEADING_HEIGHT * len(sizes) + _MARGINS))
    panels = figure.subplots(len(sizes), sharex=True, squeeze=False, height_ratios=sizes)[:, 0]
    for axes, (topic, members) in zip(panels, by_topic.items(), strict=True):
        gates = [seen.gate for seen in members if seen.gate is not None]
        if not gates:
            raise UserError("This model has no gate to draw.")
        image = axes.imshow(
            np.stack(gates), "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none"
        )
        questions = [shortened(detokenize(seen.turn.question), 44) for seen in members]
        axes.set_yticks(range(len(members)), questions)
        axes.set_title(shortened(topic, 50), fontsize=8, fontweight="bold", pad=3)
        axes.tick_params(left=False, bottom=axes is panels[-1])
        axes.spines[:].set_visible(True)
    panels[-1].set_xlabel("Dimension of the video summary")
    figure.colorbar(image, ax=panels, label="Gate weight", aspect=35, pad=0.02, fraction=0.04)
    return figure
