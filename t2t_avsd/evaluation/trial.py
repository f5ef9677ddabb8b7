"""Asks one assistant every question: as it is, about another video, and with no history."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tqdm import tqdm

from t2t_avsd import runtime
from t2t_avsd.asking.answer import Likelihood, unknown_words_note
from t2t_avsd.asking.assistant import Assistant, NamedVideo, Query, Video
from t2t_avsd.data.dialogue import Span, Turn
from t2t_avsd.errors import naming
from t2t_avsd.evaluation.exam import Exam
from t2t_avsd.scoring.choices import candidates_named
from t2t_avsd.threads import map_ahead

OWN, SWAPPED, NO_HISTORY = "own", "swapped", "no_history"


class Reply(NamedTuple):
    """What is kept of an answer."""

    text: str
    evidence: Sequence[Span] | None = None
    frame_times: Sequence[float] = ()
    ranking: Sequence[int] = ()
    likelihood: Likelihood | None = None  # Of the true answer.


@dataclass(frozen=True)
class Trial:
    name: str
    replies: dict[str, list[Reply]]  # By condition, in the exam's order.
    seconds: dict[NamedVideo, float]  # Each video's length, if the model's features tell it.
    notes: list[str]


class _Ask(NamedTuple):
    condition: str
    number: int  # Of the question.


def run_trial(
    name: str, assistant: Assistant, exam: Exam, chooses: bool, instruction: str = ""
) -> Trial:
    """Each video is read once. If it `chooses`, it answers with its likeliest candidate."""
    streams = assistant.description.streams
    plan = _plan(exam)

    def ask_about(named: NamedVideo) -> tuple[int, list[Reply]]:
        with naming(f"{name}, video {named.name}"):
            video = assistant.read(named._replace(may_lack=tuple(s.name for s in streams)))
            replies: list[Reply] = []
            for asks in itertools.batched(plan[named], assistant.batch_size, strict=False):
                queries = [_query(video, exam, ask, instruction) for ask in asks]
                turns = [exam.questions[ask.number].turn for ask in asks]
                replies += _replies(assistant, queries, turns, chooses)
                bar.update(len(asks))
        return video.rows, replies

    found: dict[_Ask, Reply] = {}
    seconds, total = {}, sum(map(len, plan.values()))
    threads = 1 if assistant.reads_pictures else runtime.concurrent_calls()
    with tqdm(desc="Answering", total=total, unit=" answers", leave=False, disable=None) as bar:
        # On one thread, an interrupt need not wait for a whole video's answers.
        answered = map_ahead(ask_about, plan, threads) if threads > 1 else map(ask_about, plan)
        for named, (rows, replies) in zip(plan, answered, strict=True):
            found |= zip(plan[named], replies, strict=True)
            if streams[0].rate:
                seconds[named] = rows / streams[0].rate

    asked = {ask.condition for ask in found}
    numbers = range(len(exam.questions))
    by_condition = {  # A first turn has no history to remove, and is asked once.
        condition: [found.get(_Ask(condition, n), found[_Ask(OWN, n)]) for n in numbers]
        for condition in (OWN, SWAPPED, NO_HISTORY)
        if condition in asked
    }
    if seconds and exam.swaps:
        ratios = (seconds[video] / seconds[exam.swaps[video]] for video in exam.videos)
        by_condition[SWAPPED] = list(map(_stretched, by_condition[SWAPPED], ratios, strict=True))
    return Trial(name, by_condition, seconds, list(_notes(assistant, exam)))


def _stretched(reply: Reply, ratio: float) -> Reply:
    """To the true video's length, or even the whole clip as evidence would lose by a swap."""
    spans = reply.evidence and [(ratio * start, ratio * end) for start, end in reply.evidence]
    return reply._replace(evidence=spans)


def _plan(exam: Exam) -> dict[NamedVideo, list[_Ask]]:
    """By the video that is shown. A dialogue's turns stay together, since they share work."""
    plan = defaultdict(list)
    for condition in OWN, NO_HISTORY, SWAPPED:
        for number, (question, video) in enumerate(zip(exam.questions, exam.videos, strict=True)):
            if condition == OWN or (condition == NO_HISTORY and question.history):
                plan[video].append(_Ask(condition, number))
            elif condition == SWAPPED and exam.swaps:
                plan[exam.swaps[video]].append(_Ask(condition, number))
    return plan


def _query(video: Video, exam: Exam, ask: _Ask, instruction: str) -> Query:
    question = exam.questions[ask.number]
    history = () if ask.condition == NO_HISTORY else question.history
    return Query(video, question.turn.question, history, question.caption, instruction)


def _replies(
    assistant: Assistant, queries: Sequence[Query], turns: Sequence[Turn], chooses: bool
) -> Iterator[Reply]:
    if chooses:
        choices = assistant.choose(queries, [turn.candidates for turn in turns])
        for (answer, ranking, weighed), turn in zip(choices, turns, strict=True):
            true = weighed[candidates_named(turn.answers, turn.candidates)[0]]
            yield Reply(answer.tokens, answer.evidence, answer.frame_times, ranking, true)
        return
    replies = [Reply(a.tokens, a.evidence, a.frame_times) for a in assistant.answer(queries)]
    if assistant.gives_likelihoods:
        of_truths = assistant.likelihoods(queries, [turn.answers[:1] for turn in turns])
        replies = [r._replace(likelihood=one) for r, [one] in zip(replies, of_truths, strict=True)]
    yield from replies


def _notes(assistant: Assistant, exam: Exam) -> Iterator[str]:
    if not assistant.gives_likelihoods:
        yield "An export or a remote reader gives no likelihoods, so the loss is left out."
    if assistant.description.reads_caption and exam.swaps:
        yield "It also reads each video's caption, which stays when the video is swapped."
    if unknown := sum(bool(assistant.unknown_words(q.turn.question)) for q in exam.questions):
        yield unknown_words_note(unknown, len(exam.questions))
