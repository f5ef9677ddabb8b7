"""Scores files of answers against a file of references: the API behind `t2t-avsd-score`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from unicodedata import normalize

from t2t_avsd.data.dialogue import Turn
from t2t_avsd.errors import UserError
from t2t_avsd.scoring import bootstrap
from t2t_avsd.scoring.choices import candidates_named, choice_measure, rank_measure
from t2t_avsd.scoring.iou import iou_measures
from t2t_avsd.scoring.matching import References, Target
from t2t_avsd.scoring.measure import Measure, Table
from t2t_avsd.scoring.metrics import METRICS, check_metrics, measure_systems, split_at_whitespace
from t2t_avsd.scoring.protocols import Protocol, protocol_named
from t2t_avsd.scoring.ptb import ptb_tokenize
from t2t_avsd.scoring.short_answers import accuracy_measure
from t2t_avsd.text import tokenizer


@dataclass(frozen=True)
class System:
    """One file of answers, scored. Its sequences follow `Evaluation.targets`."""

    path: Path
    answers: list[str]  # As the file has them.
    measures: list[Measure]
    scores: dict[str, float]  # On coco-caption's scale.

    @property
    def empty_answers(self) -> int:
        return sum(not answer.strip() for answer in self.answers)

    def answer_scores(self) -> dict[str, Table]:
        """Each key's scores [answers]. An IoU is NaN where the references give no evidence."""
        return {
            key: scores
            for measure in self.measures
            for key, scores in measure.of_sums(measure.statistics).items()
        }


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol
    reference_file: Path
    targets: list[Target]
    systems: list[System]
    tokenized: bool  # Whether both sides were first split as the corpus is.
    notes: list[str]  # What a reader of these scores should know.
    subset_of: int | None = None  # How many answers the references have, if not all were scored.

    @property
    def references_per_answer(self) -> float:
        """The mean, where answers differ in it."""
        mean = sum(len(target.turn.answers) for target in self.targets) / len(self.targets)
        return int(mean) if mean.is_integer() else mean

    def compare(
        self, samples: int = bootstrap.SAMPLES, seed: int = 0
    ) -> list[dict[str, bootstrap.Estimate]]:
        """Each system's scores, and their differences from the first's, with 95% intervals."""
        measures = [system.measures for system in self.systems]
        videos = [target.video_id for target in self.targets]
        return bootstrap.paired_bootstrap(measures, videos, samples, seed)


def score_files(
    hypotheses: Sequence[Path],
    references: Path,
    protocol: str,
    metrics: Collection[str] | None = None,
    tokenize: bool | None = None,
    subset: bool = False,
) -> Evaluation:
    """Scores each file of `hypotheses`, by default with every metric that the protocol has.

    The protocols expect references that are lower-cased and split at punctuation, as the official
    ones are. If they are typed text instead, both sides are first brought to that form. `tokenize`
    forces that step on or off. With `subset`, only the turns that every system answers are scored.
    """
    rules = protocol_named(protocol)
    metrics = _chosen_metrics(rules, metrics)
    truth = References(references, rules)
    if "iou" in metrics and not any(target.turn.evidence for target in truth.targets):
        raise UserError(
            f'{references} gives no evidence times ("reason"), so there is no IoU. '
            f"For the other scores, use --metrics={','.join(METRICS)}."
        )
    targets, systems = _answered_by_all(truth, hypotheses, subset)
    expected = [target.turn for target in targets]
    is_typed = rules.scores_text and tokenize is None and _share_typed(expected) > rules.typed_share
    tokenized = bool(tokenize) or is_typed

    def prepared(turn: Turn, filtered: bool = True) -> list[str]:
        texts = [normalize("NFC", text) for text in turn.answers]  # "é" is saved in two ways.
        if tokenized:
            texts = [" ".join(tokenizer.tokenize(text)) for text in texts]
        return [rules.without_stop_words(text) if filtered else text for text in texts]

    # The challenges filtered what they wished to when they made their COCO files.
    as_stored = truth.is_coco and rules.last_turn_only

    def measured_by(names: list[str]) -> list[tuple[list[Measure], dict[str, float]]]:
        measured = (
            measure_systems(
                [[prepared(turn)[0] for turn in turns] for turns in systems],
                [prepared(turn, filtered=not as_stored) for turn in expected],
                [name for name in names if name != "iou"],
                ptb_tokenize if rules.uses_ptb else split_at_whitespace,
            )
            if rules.scores_text
            else [[_right_or_wrong(name, turns, expected) for name in names] for turns in systems]
        )
        return [(measures, _corpus_scores(measures)) for measures in measured]

    notes = ["The references are typed text, so both sides were tokenised first."] * is_typed
    notes += truth.notes
    subset_of = len(truth.targets) if len(targets) < len(truth.targets) else None
    if subset_of:
        notes.append(
            f"This is a subset, {len(targets):,} of {subset_of:,} answers. "
            "Its scores do not compare with the whole set's."
        )
    try:
        measured = measured_by(list(metrics))
    except OSError as error:  # Java's. If it was the tokeniser that died, it dies again.
        others = [name for name in metrics if name != "meteor"]
        if "meteor" not in metrics or not others:
            raise
        measured = measured_by(others)
        notes.append(f"METEOR is absent, because Java failed. It may need 2 GB of memory. {error}")
    if "cider" in metrics and len(expected) == 1:
        notes.append(
            "CIDEr is 0 for any single answer, since it weighs words by how few answers' "
            "references have them."
        )

    scored = []
    for path, turns, (measures, scores) in zip(hypotheses, systems, measured, strict=True):
        takes_as_is = rules.scores_text and not (tokenized or rules.uses_ptb)
        if takes_as_is and (share := _share_typed(turns)) > 0.1:
            notes.append(
                f"{share:.0%} of the answers in {path} have capitals or attached punctuation, "
                f"which {rules.name} counts as other words. --tokenize splits them first."
            )
        if "iou" in metrics:
            predicted, true = ([turn.evidence for turn in own] for own in (turns, expected))
            overlaps = iou_measures(predicted, true)
            measures += overlaps
            scores |= _corpus_scores(overlaps)
            if predicted == true:
                notes.append(
                    f"The evidence times in {path} are copies of the references', as in DSTC10's "
                    "released test file. Its IoU scores say nothing about the system."
                )
        if "choice" in metrics:
            pairs = zip(turns, expected, strict=True)
            if strays := sum(not candidates_named(a.answers, e.candidates) for a, e in pairs):
                notes.append(f"{strays:,} answers in {path} are no candidate, and count as wrong.")
        scored.append(System(path, [turn.answers[0] for turn in turns], measures, scores))
        if empty := scored[-1].empty_answers:
            notes.append(f"Empty answers in {path}: {empty:,} of {len(turns):,}.")
    return Evaluation(rules, references, targets, scored, tokenized, notes, subset_of)


def _answered_by_all(
    truth: References, hypotheses: Sequence[Path], subset: bool
) -> tuple[list[Target], list[list[Turn]]]:
    systems = [truth.answers_in(path, subset) for path in hypotheses]
    is_kept = [all(turns) for turns in zip(*systems, strict=True)]
    if not any(is_kept):
        raise UserError(f"No turn is answered in {' and in '.join(map(str, hypotheses))}.")
    kept = [list(filter(None, compress(turns, is_kept))) for turns in systems]
    return list(compress(truth.targets, is_kept)), kept


def _right_or_wrong(metric: str, turns: Sequence[Turn], expected: Sequence[Turn]) -> Measure:
    if metric == "ranks":
        return rank_measure([turn.ranking for turn in turns], expected)
    answers = [turn.answers[0] for turn in turns]
    if metric == "choice":
        return choice_measure(answers, expected)
    return accuracy_measure(answers, [turn.answers for turn in expected])


def _corpus_scores(measures: Sequence[Measure]) -> dict[str, float]:
    return {key: score for measure in measures for key, score in measure.of_corpus().items()}


def _chosen_metrics(protocol: Protocol, metrics: Collection[str] | None) -> Collection[str]:
    if not metrics:
        return protocol.metrics
    if "iou" in metrics and "iou" not in protocol.metrics:
        raise UserError(f"The metric iou belongs to the protocol dstc10, not {protocol.name}.")
    check_metrics(metrics, protocol.metrics)
    return metrics


def _share_typed(turns: Sequence[Turn]) -> float:
    texts = [text for turn in turns for text in turn.answers]
    return sum(tokenizer.tokenize(text) != text.split() for text in texts) / len(texts)
