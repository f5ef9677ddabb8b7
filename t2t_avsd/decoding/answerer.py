"""A model and a search, as one function from text to text. Every way of asking goes through it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd import runtime
from t2t_avsd.data.batching import Batch, Turns, batch_spec, collate, group, is_decoded
from t2t_avsd.data.dialogue import Dialogue, Example, Span
from t2t_avsd.decoding.beam_search import BeamSearch
from t2t_avsd.decoding.evidence import evidence_spans, known_rate
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.modeling import refusals
from t2t_avsd.modeling.hardware import memory_advice
from t2t_avsd.modeling.model import Model, Video
from t2t_avsd.threads import map_ahead


class Beam(NamedTuple):
    text: str  # Tokens, as in the corpus.
    score: float
    evidence: tuple[Span, ...] = ()  # The turn's, where it is asked for.


class Answers(NamedTuple):
    text: tf.Tensor  # [turns, beams], best first
    score: tf.Tensor  # [turns, beams]
    attention: dict[str, tf.Tensor]  # The encoder's, by name.


class Answerer:
    def __init__(self, model: Model, hparams: DecodeHParams, gives_evidence: bool = False) -> None:
        self.model, self.hparams = model, hparams
        self._rate = known_rate(model.streams[0]) if gives_evidence else None
        vocabulary = model.vocabulary
        self._search = BeamSearch(
            model.step,
            model.keep_turns,
            vocabulary.eos_id,
            vocabulary.never_decoded,
            hparams,
            model.pad_memory if model.compiles_search else None,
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
        batches = map(_collated, group(examples, _cost, self.hparams.batch_size))
        threads = runtime.concurrent_calls() + 1  # The extra one fills the gaps between batches.
        for answered in map_ahead(self._answer_dialogues, batches, threads):
            yield from answered

    def _answer_batch(self, batch: Batch) -> tuple[tf.Tensor, ...]:
        """Texts and scores and, for evidence, the attention over the frames."""
        answers = self.answer(self.model.encode_video(batch.features), batch.turns)
        return (*answers[:2], answers.attention["frames"]) if self._rate else answers[:2]

    def _answer_dialogues(
        self, work: tuple[list[Dialogue], Batch]
    ) -> list[tuple[Dialogue, list[list[Beam]]]]:
        dialogues, batch = work
        with (
            memory_advice("Lower batch_size or beam_size in --decode_hparams."),
            refusals.reported(),
        ):
            texts, scores, *attention = (part.numpy() for part in self.answer_batch(batch))
        answers: list[list[list[Beam]]] = [[] for _ in dialogues]
        for turn, row in enumerate(batch.turns.dialogue.numpy()):
            evidence: tuple[Span, ...] = ()
            if self._rate:
                frames = int(batch.features[self.model.streams[0].name].counts[row])
                evidence = tuple(evidence_spans(attention[0][turn, :, :frames], self._rate))
            beams = zip(texts[turn], scores[turn].tolist(), strict=True)
            answers[row].append([Beam(t.decode(), s, evidence) for t, s in beams if s > -np.inf])
        return list(zip(dialogues, answers, strict=True))


def _collated(examples: list[Example]) -> tuple[list[Dialogue], Batch]:
    """The examples' own frames are then let go, while the batch waits and runs."""
    return [example.dialogue for example in examples], collate(examples, is_decoded)


def _cost(example: Example) -> int:
    return sum(map(is_decoded, example.dialogue.turns))
