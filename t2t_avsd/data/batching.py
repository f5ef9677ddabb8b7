"""Dialogues to the tensors that a model reads. Whatever a dialogue's turns share stands once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd.data.dialogue import Example, Span, Stream, Turn


class Features(NamedTuple):
    """One stream of a batch's videos, laid end to end."""

    frames: tf.Tensor  # [sum of counts, width]
    counts: tf.Tensor  # [dialogues]


class Turns(NamedTuple):
    """The questions to answer, dialogue by dialogue, and the text that they may look at.

    Several may have one history, as independent questions and a question's candidates do.
    """

    question: tf.Tensor  # [turns]
    dialogue: tf.Tensor  # [turns], never decreasing: the turn's video, and its row below.
    history_size: tf.Tensor  # [turns]: how many utterances of that row come before the turn.
    history: tf.Tensor  # [dialogues, utterances]: question, answer, question..., padded with "".
    caption: tf.Tensor  # [dialogues]


class Spans(NamedTuple):
    """The true evidence, of those turns that have any."""

    seconds: tf.Tensor  # [spans, 2]: start and end.
    turn: tf.Tensor  # [spans]


class Batch(NamedTuple):
    features: dict[str, Features]  # By stream.
    turns: Turns
    answer: tf.Tensor  # [turns]. Empty where undisclosed.
    evidence: Spans


def batch_spec(streams: Iterable[Stream]) -> Batch:
    """The shapes of every batch, so that one trace serves them all."""
    texts, numbers = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
    return Batch(
        {s.name: Features(tf.TensorSpec([None, s.width]), numbers) for s in streams},
        Turns(texts, numbers, numbers, tf.TensorSpec([None, None], tf.string), texts),
        texts,
        Spans(tf.TensorSpec([None, 2]), numbers),
    )


def is_decoded(turn: Turn) -> bool:
    return turn.is_target


def is_trained(turn: Turn) -> bool:
    return turn.is_target and turn.answer is not None


def group[Item](
    items: Iterable[Item], size: Callable[[Item], int], budget: int
) -> Iterator[list[Item]]:
    """Runs of whole items, each run as near to `budget` in total size as it can be."""
    run: list[Item] = []
    total = 0
    for item in items:
        added = size(item)
        if total and added and total + added / 2 > budget:
            yield run
            run, total = [], 0
        run.append(item)
        total += added
    if run:
        yield run


def collate(examples: Sequence[Example], is_wanted: Callable[[Turn], bool]) -> Batch:
    """A batch of the wanted turns, each with its history."""
    questions: list[str] = []
    answers, rows, history_sizes, histories = [], [], [], []
    spans: list[Span] = []
    span_turns: list[int] = []
    for row, example in enumerate(examples):
        longest: Sequence[str] = ()
        for turn, history in zip(example.dialogue.turns, example.dialogue.histories(), strict=True):
            if is_wanted(turn):
                longest = history
                spans += turn.evidence
                span_turns += [len(questions)] * len(turn.evidence)
                questions.append(turn.question)
                answers.append(turn.answer or "")
                rows.append(row)
                history_sizes.append(len(history))
        histories.append(longest)

    turns = Turns(
        question=tf.constant(questions, tf.string),
        dialogue=tf.constant(rows, tf.int32),
        history_size=tf.constant(history_sizes, tf.int32),
        history=pad_texts(histories),
        caption=tf.constant([example.dialogue.caption for example in examples]),
    )
    evidence = Spans(
        tf.constant(spans, tf.float32, [len(spans), 2]), tf.constant(span_turns, tf.int32)
    )
    return Batch(collate_frames(examples), turns, tf.constant(answers, tf.string), evidence)


def collate_frames(examples: Sequence[Example]) -> dict[str, Features]:
    features = {}
    for stream in examples[0].frames:
        videos = [example.frames[stream] for example in examples]
        features[stream] = Features(tf.concat(videos, 0), tf.constant(list(map(len, videos))))
    return features


def pad_texts(rows: Sequence[Sequence[str]]) -> tf.Tensor:
    """[rows, longest row] strings, padded with ""."""
    padded = np.full([len(rows), max(map(len, rows))], "", object)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return tf.constant(padded, tf.string)
