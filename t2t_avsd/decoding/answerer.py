"""A model and a search, as one function from text to text. Every way of asking goes through it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd import runtime
from t2t_avsd.data.batching import Batch, Turns, batch_spec, collate, group, is_decoded
from t2t_avsd.data.dialogue import Dialogue, Example
from t2t_avsd.decoding.beam_search import BeamSearch
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.modeling.hardware import memory_advice
from t2t_avsd.modeling.model import Model, Video
from t2t_avsd.threads import map_ahead


class Beam(NamedTuple):
    text: str  # Tokens, as in the corpus.
    score: float


class Answers(NamedTuple):
    text: tf.Tensor  # [turns, beams], best first
    score: tf.Tensor  # [turns, beams]
    attention: dict[str, tf.Tensor]  # The encoder's, by name.


class Answerer:
    def __init__(self, model: Model, hparams: DecodeHParams) -> None:
        self.model, self.hparams = model, hparams
        vocabulary = model.vocabulary
        self._search = BeamSearch(
            model.step, model.keep_turns, vocabulary.eos_id, vocabulary.never_decoded, hparams
        )
        self.answer_batch = tf.function(
            self._answer_batch, [batch_spec(model.streams)], autograph=False
        )

    def answer(self, video: Mapping[str, Video], turns: Turns) -> Answers:
        """For use inside a `tf.function`."""
        encoded = self.model.encode_turns(video, turns)
        found = self._search(encoded.memory, encoded.state)
        texts = self.model.vocabulary.decode(found.ids, encoded.extra_words)
        return Answers(texts, found.scores, encoded.attention)

    def answer_all(
        self, examples: Iterable[Example]
    ) -> Iterator[tuple[Dialogue, list[list[Beam]]]]:
        """Each dialogue in order, with the beams of each of its target turns, best first."""
        batches = group(examples, _cost, self.hparams.batch_size)
        threads = runtime.concurrent_calls() + 1  # The extra one fills the gaps between batches.
        for answered in map_ahead(self._answer_examples, batches, threads):
            yield from answered

    def _answer_batch(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        return self.answer(self.model.encode_video(batch.features), batch.turns)[:2]

    def _answer_examples(self, examples: list[Example]) -> list[tuple[Dialogue, list[list[Beam]]]]:
        batch = collate(examples, is_decoded)
        with memory_advice("Lower batch_size or beam_size in --decode_hparams."):
            texts, scores = (part.numpy() for part in self.answer_batch(batch))
        answers: list[list[list[Beam]]] = [[] for _ in examples]
        for row, *beams in zip(batch.turns.dialogue.numpy(), texts, scores.tolist(), strict=True):
            pairs = zip(*beams, strict=True)
            answers[row].append([Beam(t.decode(), score) for t, score in pairs if score > -np.inf])
        return [(example.dialogue, found) for example, found in zip(examples, answers, strict=True)]


def _cost(example: Example) -> int:
    return sum(map(is_decoded, example.dialogue.turns))
