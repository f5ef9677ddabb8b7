"""BLEU, METEOR, ROUGE-L and CIDEr, by pycocoevalcap's scorers, on coco-caption's scale (0.305)."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer, cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.scoring.measure import Measure, Table, mean_measure
from t2t_avsd.scoring.meteor import Meteor

METRICS = ("bleu", "meteor", "rouge_l", "cider")
BLEU_KEYS = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4")

Answers = Sequence[str]
References = Sequence[Sequence[str]]  # One or more for each answer.
Tokenizer = Callable[[list[str]], list[str]]  # Texts, to their tokens joined by spaces.


def corpus_scores(
    hypotheses: Answers, references: References, metrics: Collection[str] = METRICS
) -> dict[str, float]:
    """The scores of whitespace-tokenised answers. Only "meteor" starts Java.

    The keys are `Bleu_1` to `Bleu_4`, `METEOR`, `ROUGE_L` and `CIDEr`.
    """
    [measures] = measure_systems([hypotheses], references, metrics)
    return {key: score for measure in measures for key, score in measure.of_corpus().items()}


def check_metrics(metrics: Collection[str], valid: Collection[str] = METRICS) -> None:
    for name in metrics:
        if name not in valid:
            raise unknown_name("metric", name, valid)


def split_at_whitespace(texts: list[str]) -> list[str]:
    return [" ".join(text.split()) for text in texts]


def measure_systems(
    systems: Sequence[Answers],
    references: References,
    metrics: Collection[str] = METRICS,
    tokenizer: Tokenizer = split_at_whitespace,
) -> list[list[Measure]]:
    """Each system's measures, in the order of `METRICS`."""
    check_metrics(metrics)
    if not references or any(len(answers) != len(references) for answers in systems):
        raise ValueError("There must be one answer for each list of references, and at least one.")
    if any(isinstance(own, str) or not own for own in references):
        raise ValueError("Each answer needs a list of one or more references.")

    # Java loads its tables and aligns on another core, while Python does all the rest.
    with Meteor() if "meteor" in metrics else nullcontext() as meteor:
        texts = list(dict.fromkeys(text for own in (*systems, *references) for text in own))
        tokenized = dict(zip(texts, tokenizer(texts), strict=True))
        systems = [[tokenized[text] for text in answers] for answers in systems]
        references = [[tokenized[text] for text in own] for own in references]
        if not any(text for own in references for text in own):
            raise UserError("The references hold no words to score against.")
        if meteor:
            meteor.align(systems, references)
        measures = {
            name: [measure(answers, references) for answers in systems]
            for name, measure in {"bleu": _bleu, "rouge_l": _rouge_l, "cider": _cider}.items()
            if name in metrics
        }
        if meteor:
            measures["meteor"] = meteor.measures()
    return [[measures[name][i] for name in METRICS if name in metrics] for i in range(len(systems))]


def _bleu(answers: Answers, references: References) -> Measure:
    counts = (
        cook_test(answer, cook_refs(own), "closest")
        for answer, own in zip(answers, references, strict=True)
    )
    statistics = [(c["testlen"], c["reflen"], *c["guess"], *c["correct"]) for c in counts]
    return Measure(BLEU_KEYS, np.array(statistics, float), _score_bleu)


def _score_bleu(sums: Table) -> Table:
    """The scorer takes each row for the counts of one long answer."""
    scorer = BleuScorer()
    scorer.ctest = [
        {"testlen": row[0], "reflen": [row[1]], "guess": row[2:6], "correct": row[6:]}
        for row in sums.tolist()
    ]
    _, of_each_row = scorer.compute_score("closest")
    return np.transpose(of_each_row)


def _rouge_l(answers: Answers, references: References) -> Measure:
    return _mean_of(Rouge(), "ROUGE_L", answers, references)


def _cider(answers: Answers, references: References) -> Measure:
    return _mean_of(Cider(), "CIDEr", answers, references)


def _mean_of(scorer: Rouge | Cider, key: str, answers: Answers, references: References) -> Measure:
    _, scores = scorer.compute_score(
        dict(enumerate(references)), {i: [answer] for i, answer in enumerate(answers)}
    )
    return mean_measure(key, [[score] for score in scores])
