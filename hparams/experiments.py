"""The paper's tables, its variants, and its search."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from t2t_avsd import registry
from t2t_avsd.experiments.experiment import SCORES, Row, Search, Table

if TYPE_CHECKING:
    from t2t_avsd.data.dataset import Dataset

MODEL, BASE, NAME = "question_guided", "question_guided_base", "Question-guided"
ABLATION_SCORES = ("Bleu_4", "METEOR", "ROUGE_L", "CIDEr")
# Dialogues, turns (the paper counts a question and its answer as two) and words.
TABLE_1 = {
    "train": (7659, 153_180, 1_450_754),
    "validation": (732, 14_680, 138_314),
    "test": (733, 14_660, 138_790),
}


def is_official(dataset: Dataset) -> bool:
    """Whether it has Table 1's counts, and I3D-RGB as its main stream."""
    for split, (dialogues, turns, words) in TABLE_1.items():
        size = dataset.splits.get(split)
        if not size or (size.dialogues, 2 * size.turns) != (dialogues, turns):
            return False
        # Tokenisers differ on a few words. Our count includes each utterance's end token.
        if not math.isclose(size.tokens - turns, words, rel_tol=1e-3):
            return False
    stream = next(iter(dataset.streams.values()))
    return (stream.name, stream.width) == ("i3d_rgb", 2048)


def _printed(figures: str, scores: Sequence[str] = SCORES) -> dict[str, str]:
    pairs = zip(scores, figures.split(), strict=True)
    return {score: figure.replace("±", " ± ") for score, figure in pairs if figure != "-"}


def _system(
    group: str, name: str, model: str, variant: str, figures: str, needs: Sequence[str] = ()
) -> Row:
    hparams_set = f"{model}_{variant}"
    return Row(name, model, hparams_set, group=group, needs=needs, published=_printed(figures))


@registry.register_experiment
def table2() -> Table:
    """The paper's model against earlier systems, on the test split."""
    single = functools.partial(_system, "Single-turn")
    multi = functools.partial(_system, "Multi-turn")
    # fmt: off
    rows = [
        single("Naive Fusion", "naive_fusion", "single_turn",
               "27.7 17.5 11.8 8.3 11.7 28.8 74.0"),
        single("Multi-Source Seq2Seq", "multi_source_seq2seq", "single_turn",
               "- - - 8.83 12.43 34.23 95.54"),
        single(NAME, MODEL, "single_turn",
               "29.56±0.75 18.60±0.49 13.16±0.33 9.77±0.21 13.19±0.20 34.29±0.19 101.75±1.03"),
        multi("Naive Fusion", "naive_fusion", "base",
              "27.7 17.6 12.0 8.5 11.8 29.0 76.5"),
        multi("Attentional Fusion", "attentional_fusion", "base",
              "27.6 17.7 12.2 8.7 11.7 29.3 78.7"),
        multi("Modified Attentional Fusion", "modified_attentional_fusion", "base",
              "27.7 17.6 12.0 8.5 11.8 29.0 76.5"),
        multi("Modified Attentional Fusion + MMI", "modified_attentional_fusion", "mmi",
              "28.3 18.1 12.4 8.9 12.1 29.6 80.5"),
        multi("Hierarchical Attention", "hierarchical_attention", "base",
              "29.1 18.6 12.6 9.0 12.7 30.1 82.4"),
        multi("Hierarchical Attention + word vectors", "hierarchical_attention", "base",
              "30.7 20.4 14.4 10.6 13.6 32.0 99.5", needs=["word_vectors"]),
        multi("Multi-Source Seq2Seq", "multi_source_seq2seq", "base",
              "- - - 10.58 14.13 36.54 105.39"),
        multi(NAME, MODEL, "base",
              "30.52±0.34 20.00±0.20 14.46±0.14 10.93±0.11 13.87±0.10 36.62±0.23 113.28±1.37"),
    ]
    # fmt: on
    return Table(
        "Table 2: comparison with earlier systems",
        rows,
        split="test",
        protocols=["nlgeval", "prototype_nlgeval"],
        versus=NAME,
        is_published_on=is_official,
        notes=["The paper's table seems to mix the two protocols, so both are given."],
    )


@registry.register_experiment
def table3() -> Table:
    """The paper's ablation of per-token summaries and gating, on the validation split."""
    rows = [
        Row(name, MODEL, f"{MODEL}_{variant}", published=_printed(figures, ABLATION_SCORES))
        for name, variant, figures in [
            (NAME, "base", "10.94 13.73 36.30 111.12"),
            ("Without TokSumm", "no_toksumm", "10.46 13.49 35.81 110.08"),
            ("Without gating", "no_gating", "10.59 13.64 36.11 108.51"),
            ("Without either", "no_toksumm_no_gating", "10.06 13.20 35.35 104.01"),
        ]
    ]
    return Table("Table 3: ablation", rows, scores=ABLATION_SCORES, is_published_on=is_official)


@registry.register_experiment
def variants() -> Table:
    """What section 3.2 tried and set aside: a dot product, and gating before the summary."""
    rows = [
        Row(NAME, MODEL, BASE),
        Row("Dot product", MODEL, BASE, "similarity=dot"),
        Row("Gate first", MODEL, BASE, "gating=before_summary"),
    ]
    return Table("Variants of the video summary", rows, scores=ABLATION_SCORES)


@registry.register_ranged_hparams
def question_guided_range() -> dict[str, list]:
    """The 16 settings that section 4.2 tried."""
    return {
        "hidden_size": [256, 512],
        "dropout": [0.0, 0.2],
        "attention": ["luong", "bahdanau"],
        "num_layers": [1, 2],
    }


@registry.register_experiment
def search() -> Search:
    """Section 4.2's grid, or that of --hparams_range, ranked on the validation split."""
    return Search(MODEL, BASE, "question_guided_range")
