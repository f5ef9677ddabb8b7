"""Every figure of an evaluation, with its interval: overall, by kind of question, and by turn."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from t2t_avsd.asking.assistant import Assistant
from t2t_avsd.evaluation.exam import Exam, Task
from t2t_avsd.evaluation.kinds import KINDS
from t2t_avsd.evaluation.measures import LOSS, MAIN_SCORES, measure_baselines, measure_replies
from t2t_avsd.evaluation.trial import OWN, Trial, run_trial
from t2t_avsd.scoring import bootstrap
from t2t_avsd.scoring.measure import Measure, Table

FORMAT = 1
FIRST_MODEL = "first_model"
# With fewer, a bootstrap's interval is far narrower than the truth.
LEAST_VIDEOS = 10
_LAST_TURN = 10  # Later ones are scored with it.

Measures = Mapping[str, Sequence[Measure]]  # By condition, or by baseline.


@dataclass(frozen=True)
class Figure:
    value: float
    interval: bootstrap.Interval | None

    @property
    def sign(self) -> int:
        """Of a difference, or 0 if it could be chance."""
        is_clear = self.interval and bootstrap.leaves_out_zero(self.value, self.interval)
        return int(np.sign(self.value)) if is_clear else 0


Figures = dict[str, Figure]  # By score.


@dataclass(frozen=True)
class Standing:
    """One model's figures on some of the questions."""

    scores: dict[str, Figures]  # By condition.
    minus: dict[str, Figures]  # Its own, less those of a condition, a baseline or the first model.


@dataclass(frozen=True)
class Group:
    questions: int
    videos: int
    models: list[Standing]
    baselines: dict[str, Figures]


@dataclass(frozen=True)
class Findings:
    exam: Exam
    task: Task
    trials: list[Trial]
    overall: Group
    by_kind: dict[str, Group]
    by_turn: dict[str, Group]  # Empty if no question has a history.
    answer_scores: list[dict[str, Table]]  # For each model, each score's [questions].
    notes: list[str]
    settings: dict[str, Any]

    @property
    def main_score(self) -> str:
        return MAIN_SCORES[self.task]

    def as_json(self) -> dict[str, Any]:
        """On coco-caption's scale (0.305), as the scorer's is."""
        exam, count = self.exam, len(self.exam.questions)
        return {
            "format": FORMAT,
            "questions_file": str(exam.path),
            "subset_of": exam.in_file if count < exam.in_file else None,
            **self.settings,
            "task": self.task,
            "main_score": self.main_score,
            "notes": self.notes,
            "models": [{"name": trial.name, "notes": trial.notes} for trial in self.trials],
            "overall": asdict(self.overall),
            "by_kind": {name: asdict(group) for name, group in self.by_kind.items()},
            "by_turn": {name: asdict(group) for name, group in self.by_turn.items()},
            "answers": list(map(self._answer_json, range(count))),
        }

    def _answer_json(self, number: int) -> dict[str, Any]:
        question, video = self.exam.questions[number], self.exam.videos[number]
        swapped = self.exam.swaps.get(video)
        return {
            "video": video.name,
            "swapped_video": swapped and swapped.name,
            "turn": question.number,
            "kind": question.kind,
            "question": question.turn.question,
            "references": question.turn.answers,
            "models": [
                {condition: own[number].text for condition, own in trial.replies.items()}
                | {"score": float(scores[self.main_score][number])}
                for trial, scores in zip(self.trials, self.answer_scores, strict=True)
            ],
        }


def evaluate(
    exam: Exam,
    assistants: Sequence[tuple[str, Assistant]],
    instruction: str = "",
    samples: int = bootstrap.SAMPLES,
    seed: int = 0,
) -> Findings:
    """`assistants` come with their names, and the others are compared with the first."""
    task, task_notes = exam.task([assistant for _, assistant in assistants])
    input_notes = [exam.check(assistant) for _, assistant in assistants]
    trials = [run_trial(*named, exam, task == "candidates", instruction) for named in assistants]
    trials = [
        replace(t, notes=[*own, *t.notes]) for t, own in zip(trials, input_notes, strict=True)
    ]
    models = [
        {condition: measure_replies(exam, task, own) for condition, own in trial.replies.items()}
        for trial in trials
    ]
    baselines = measure_baselines(exam, task, max((t.seconds for t in trials), key=len))

    def group(rows: Sequence[int]) -> Group:
        return _group(models, baselines, rows, [exam.videos[row] for row in rows], samples, seed)

    kinds, turns = defaultdict(list), defaultdict(list)
    for row, question in enumerate(exam.questions):
        kinds[question.kind].append(row)
        turns[min(question.number, _LAST_TURN)].append(row)
    goes_on = any(question.number > _LAST_TURN for question in exam.questions)
    by_turn = {
        f"{number} and later" if goes_on and number == _LAST_TURN else str(number): group(rows)
        for number, rows in sorted(turns.items())
        if set(turns) != {1}
    }
    return Findings(
        exam,
        task,
        trials,
        group(range(len(exam.questions))),
        {kind: group(kinds[kind]) for kind in KINDS if kind in kinds},
        by_turn,
        [{k: v for m in own[OWN] for k, v in m.of_sums(m.statistics).items()} for own in models],
        [*exam.notes, *task_notes, *_notes(exam, task)],
        {"instruction": instruction, "bootstrap_samples": samples, "random_seed": seed},
    )


def _group(
    models: Sequence[Measures],
    baselines: Measures,
    rows: Sequence[int],
    videos: Sequence[object],
    samples: int,
    seed: int,
) -> Group:
    """Every system is scored on the same resampled videos, so any two can be subtracted."""
    count = len(set(videos))

    def sampled(systems: Measures) -> dict[str, dict[str, Table]]:
        scores = {}
        for name, measures in systems.items():
            chosen = [replace(measure, statistics=measure.statistics[rows]) for measure in measures]
            own = bootstrap.sampled_scores(chosen, videos, samples, seed)
            # There is no IoU where no question has evidence.
            scores[name] = {key: table for key, table in own.items() if not np.isnan(table[0])}
        return scores

    def figures(systems: Mapping[str, Mapping[str, Table]]) -> dict[str, Figures]:
        return {
            name: {
                key: Figure(
                    float(t[0]), bootstrap.interval(t[1:]) if count >= LEAST_VIDEOS else None
                )
                for key, t in own.items()
            }
            for name, own in systems.items()
            if own
        }

    trivial, scored = sampled(baselines), list(map(sampled, models))
    # Two models cut an answer into different tokens, so their losses do not compare.
    first = {key: table for key, table in scored[0][OWN].items() if key != LOSS}
    standings = []
    for number, conditions in enumerate(scored):
        own, others = conditions[OWN], conditions | trivial | {FIRST_MODEL: first if number else {}}
        minus = {
            name: {key: own[key] - other[key] for key in own if key in other}
            for name, other in others.items()
            if name != OWN
        }
        standings.append(Standing(figures(conditions), figures(minus)))
    return Group(len(rows), count, standings, figures(trivial))


def _notes(exam: Exam, task: Task) -> Iterator[str]:
    if len(exam.questions) < exam.in_file:
        yield "This is a sample, so its scores do not compare with the whole file's."
    if len(set(exam.videos)) < LEAST_VIDEOS:
        yield f"There are no intervals, since they need at least {LEAST_VIDEOS} videos."
    if task == "sentences" and len(exam.questions) == 1:
        yield "CIDEr is 0 for any single answer."
