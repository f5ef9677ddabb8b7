"""Scores replies, and makes the trivial ones that a model should beat."""

from collections.abc import Mapping, Sequence
from unicodedata import normalize

import numpy as np

from t2t_avsd.asking.assistant import NamedVideo
from t2t_avsd.evaluation.exam import Exam, Task
from t2t_avsd.evaluation.trial import Reply
from t2t_avsd.scoring.choices import MEAN_RANK, chance_measure, rank_measure
from t2t_avsd.scoring.iou import iou_measures
from t2t_avsd.scoring.measure import Measure, ratio_measure
from t2t_avsd.scoring.metrics import measure_systems
from t2t_avsd.scoring.short_answers import ACCURACY, accuracy_measure
from t2t_avsd.text.tokenizer import tokenize

LOSS, EVIDENCE = "Loss", "IoU-2"
LOWER_IS_BETTER = (LOSS, MEAN_RANK)
MAIN_SCORES: dict[Task, str] = {
    "sentences": "CIDEr",
    "short_answers": ACCURACY,
    "candidates": "R@1",
}
ECHO, COMMONEST, CHANCE, WHOLE_CLIP = "echo", "commonest", "chance", "whole_clip"


def measure_replies(exam: Exam, task: Task, replies: Sequence[Reply]) -> list[Measure]:
    turns = [question.turn for question in exam.questions]
    texts, references = [reply.text for reply in replies], [turn.answers for turn in turns]
    if task == "candidates":
        measures = [rank_measure([reply.ranking for reply in replies], turns)]
    elif task == "short_answers":
        measures = [accuracy_measure(texts, references)]
    else:
        [measures] = measure_systems([texts], references, ("bleu", "rouge_l", "cider"), _tokenized)
    if all(reply.evidence is not None for reply in replies):
        measures += _evidence(exam, replies)
    if likelihoods := [reply.likelihood for reply in replies if reply.likelihood]:
        measures.append(ratio_measure(LOSS, np.array(likelihoods, float)))
    return measures


def measure_baselines(
    exam: Exam, task: Task, seconds: Mapping[NamedVideo, float]
) -> dict[str, list[Measure]]:
    if task == "candidates":
        baselines = {CHANCE: [chance_measure([question.turn for question in exam.questions])]}
    else:
        echoes = [Reply(question.turn.question) for question in exam.questions]
        baselines = {ECHO: measure_replies(exam, task, echoes)}
    guesses = [Reply(guess.text, ranking=guess.ranking) for guess in exam.commonest]
    baselines[COMMONEST] = measure_replies(exam, task, guesses)
    if seconds and (whole := _evidence(exam, [Reply("", [(0, seconds[v])]) for v in exam.videos])):
        baselines[WHOLE_CLIP] = whole
    return baselines


def _evidence(exam: Exam, replies: Sequence[Reply]) -> list[Measure]:
    true = [question.turn.evidence for question in exam.questions]
    return iou_measures([reply.evidence or () for reply in replies], true) if any(true) else []


def _tokenized(texts: list[str]) -> list[str]:
    """As `--protocol=nlgeval --tokenize` has them."""
    return [" ".join(tokenize(normalize("NFC", text))) for text in texts]
