"""How likely a trained model finds the answers that it is given."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.data.batching import Batch, Spans, Turns, batch_spec, collate_frames, pad_texts
from t2t_avsd.data.dialogue import Dialogue, Example, Frames
from t2t_avsd.modeling import refusals
from t2t_avsd.modeling.hardware import memory_advice
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Model

_ANSWERS_AT_ONCE = 32


class Said(NamedTuple):
    """An answer, and all that came before it."""

    frames: Mapping[str, Frames]
    caption: str
    history: Sequence[str]
    question: str
    answer: str

    def goes_on_from(self, other: Said) -> bool:
        is_alike = self.frames is other.frames and self.caption == other.caption
        return is_alike and list(self.history[: len(other.history)]) == list(other.history)


class Weigher:
    def __init__(self, model: Model) -> None:
        self._losses = tf.function(
            lambda batch: model(batch, mode=Mode.BATCH),
            [batch_spec(model.streams)],
            autograph=False,
        )

    def __call__(self, answers: Sequence[Said]) -> list[tuple[float, int]]:
        """Each one's negative log-probability, and its number of tokens."""
        found: list[tuple[float, int]] = []
        for some in itertools.batched(answers, _ANSWERS_AT_ONCE, strict=False):
            with memory_advice("A dialogue is too long for it."), refusals.reported():
                losses, lengths = self._losses(_batch(some))
            found += zip(losses.numpy().tolist(), lengths.numpy().tolist(), strict=True)
        return found


def _batch(answers: Sequence[Said]) -> Batch:
    """Neighbours in one conversation share a row, so that its video is encoded once."""
    rows: list[Said] = []  # The last of each, whose history holds the others'.
    numbers = []
    for said in answers:
        if rows and said.goes_on_from(rows[-1]):
            rows.pop()
        numbers.append(len(rows))
        rows.append(said)
    turns = Turns(
        question=tf.constant([said.question for said in answers]),
        dialogue=tf.constant(numbers),
        history_size=tf.constant([len(said.history) for said in answers]),
        history=pad_texts([row.history for row in rows]),
        caption=tf.constant([row.caption for row in rows]),
    )
    features = collate_frames([Example(Dialogue("", ()), dict(row.frames)) for row in rows])
    no_evidence = Spans(tf.zeros([0, 2]), tf.zeros([0], tf.int32))
    return Batch(features, turns, tf.constant([said.answer for said in answers]), no_evidence)
