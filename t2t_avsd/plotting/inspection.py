"""What a model attends to as it answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd.data.batching import Batch, batch_spec, collate, group, is_decoded
from t2t_avsd.data.dialogue import Example, Turn
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.modeling import refusals

Weights = npt.NDArray[np.float32]

_DIALOGUES_AT_ONCE = 8


@dataclass(frozen=True)
class Inspection:
    turn: Turn
    tokens: list[str]  # The question's. The last one is <eos>.
    answer: str  # The model's.
    frames: Weights  # [tokens, frames of the first stream]
    gate: Weights | None  # [width], if the model has a gate.
    rate: float | None  # Frames a second, where known.

    def inside_evidence(self) -> npt.NDArray[np.bool_] | None:
        """[frames]: whether each one's middle is in a true segment. None if that is unknown."""
        if not (self.rate and self.turn.evidence and self.frames.size):
            return None
        middles = (np.arange(self.frames.shape[1]) + 0.5) / self.rate
        spans = [(start <= middles) & (middles < end) for start, end in self.turn.evidence]
        return np.logical_or.reduce(spans)


def only_turn(example: Example, index: int) -> Example:
    """The same dialogue, with that turn as its one target."""
    turns = (replace(turn, is_target=n == index) for n, turn in enumerate(example.dialogue.turns))
    return replace(example, dialogue=replace(example.dialogue, turns=tuple(turns)))


def inspect(answerer: Answerer, examples: Iterable[Example]) -> Iterator[Inspection]:
    """One for each target turn, in order."""
    model, stream = answerer.model, answerer.model.streams[0]

    @tf.function(input_signature=[batch_spec(model.streams)], autograph=False)
    def look(batch: Batch) -> tuple:
        answers = answerer.answer(model.encode_video(batch.features), batch.turns)
        tokens = model.vocabulary.split(batch.turns.question)
        weights = {name: tf.cast(value, tf.float32) for name, value in answers.attention.items()}
        return tokens.padded(), tokens.lengths, answers.text[:, 0], weights

    for batch in group(examples, lambda _: 1, _DIALOGUES_AT_ONCE):
        with refusals.reported():
            tensors = look(collate(batch, is_decoded))
        tokens, lengths, answers, weights = tf.nest.map_structure(lambda t: t.numpy(), tensors)
        targets = [(e, turn) for e in batch for turn in filter(is_decoded, e.dialogue.turns)]
        for row, (example, turn) in enumerate(targets):
            yield Inspection(
                turn,
                [token.decode() for token in tokens[row, : lengths[row]]],
                answers[row].decode(),
                weights["frames"][row, : lengths[row], : len(example.frames[stream.name])],
                weights["gate"][row] if "gate" in weights else None,
                stream.rate,
            )
