"""A model and a search, as one function from text to text. Every way of asking goes through it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd import runtime
from t2t_avsd.data.batching import (
    Batch,
    Features,
    Turns,
    batch_spec,
    collate,
    collate_frames,
    group,
    is_decoded,
)
from t2t_avsd.data.dialogue import Dialogue, Example, Span, Stream
from t2t_avsd.decoding.beam_search import BeamSearch, Hypotheses
from t2t_avsd.decoding.evidence import check_attends, evidence_spans, known_rate
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.decoding.sampling import Sampling
from t2t_avsd.errors import UserError
from t2t_avsd.modeling import refusals
from t2t_avsd.modeling.hardware import memory_advice
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Encoded, Model, Video
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.tokenizer import words_outside
from t2t_avsd.text.vocabulary import closed_words
from t2t_avsd.threads import map_ahead

_FRAMES_AT_ONCE, _VIDEOS_AT_ONCE = 2048, 64  # About the most that are encoded in one call.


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
        self.streams, self.reads_caption, self.check = (
            model.streams,
            model.reads_caption,
            model.check,
        )
        if gives_evidence:
            check_attends(model.attends_to_frames)
        self._rate = known_rate(model.streams[0]) if gives_evidence else None
        self.encode_videos = tf.function(
            self._encode_videos, [batch_spec(model.streams).features], autograph=False
        )

    @functools.cached_property
    def answer_batch(self) -> tf.types.experimental.PolymorphicFunction:
        """For a batch whose features have been through `encode_videos`."""
        encoded = self.encode_videos.get_concrete_function().structured_outputs
        streams = [Stream(name, features.frames.shape[1]) for name, features in encoded.items()]
        return tf.function(self._answer_batch, [batch_spec(streams)], autograph=False)

    @functools.cached_property
    def unknown_words(self) -> Callable[[str], tuple[str, ...]]:
        return functools.partial(words_outside, closed_words(self.model.vocabulary))

    def answer(
        self,
        video: Mapping[str, Video],
        turns: Turns,
        mode: Mode | None = None,
        sampling: Sampling | None = None,
    ) -> Answers:
        """For use inside a `tf.function`. With no `mode`, the number of turns chooses it.

        `sampling` is for a lone turn.
        """
        weights = self.model.named_weights().keys()
        encoded = self.model.encode_turns(video, turns)
        search = functools.partial(self._search, encoded, sampling)
        if mode:
            found = search(mode)
        else:
            is_lone = tf.size(turns.question) == 1
            found = tf.cond(is_lone, lambda: search(Mode.LONE_TURN), lambda: search(Mode.BATCH))
        if new := sorted(self.model.named_weights().keys() - weights):
            raise UserError(f"Answering uses {', '.join(new)}, which training never does.")
        texts = self.model.vocabulary.decode(found.ids, encoded.extra_words)
        return Answers(texts, found.scores, encoded.attention)

    def answer_all(
        self, examples: Iterable[Example]
    ) -> Iterator[tuple[Dialogue, list[list[Beam]]]]:
        """Each dialogue in order, with the beams of each of its target turns, best first."""
        # Frames are far larger than their encodings, so they never wait for a batch to fill.
        threads = runtime.concurrent_calls()
        encoded = map_ahead(self._encoded, group(examples, _frames, _FRAMES_AT_ONCE), threads)
        batches = group(chain.from_iterable(encoded), _turns, self.hparams.batch_size)
        answer = functools.partial(self._answer_dialogues, self.answer_batch)
        for answered in map_ahead(answer, batches, threads):
            yield from answered

    def _search(self, encoded: Encoded, sampling: Sampling | None, mode: Mode) -> Hypotheses:
        model, words = self.model, self.model.vocabulary
        step = functools.partial(model.step, mode=mode)
        search = BeamSearch(step, model.keep_turns, words.eos_id, words.never_decoded, self.hparams)
        state = encoded.state
        if sampling:
            search, state = sampling.applied_to(search, state)
        return search(encoded.memory, state, mode)

    def _encode_videos(self, features: Mapping[str, Features]) -> dict[str, Features]:
        return {
            name: Features(Sequences.from_padded(*video).flat(), video.counts)
            for name, video in self.model.encode_video(features).items()
        }

    def _answer_batch(self, batch: Batch) -> tuple[tf.Tensor, ...]:
        """Texts and scores and, for evidence, the attention over the frames."""
        video = {
            name: Video(Sequences.from_flat(*features).padded(), features.counts)
            for name, features in batch.features.items()
        }
        answers = self.answer(video, batch.turns, Mode.BATCH)
        return (*answers[:2], answers.attention["frames"]) if self._rate else answers[:2]

    def _encoded(self, examples: list[Example]) -> list[Example]:
        """Each with its encoded frames, as tensors, in place of its features."""
        with memory_advice("A video is too long for it."), refusals.reported():
            encoded = self.encode_videos(collate_frames(examples))
        videos = {name: tf.split(*features) for name, features in encoded.items()}
        return [
            Example(example.dialogue, {name: rows[number] for name, rows in videos.items()})
            for number, example in enumerate(examples)
        ]

    def _answer_dialogues(
        self, answer_batch: Callable[[Batch], Any], examples: list[Example]
    ) -> list[tuple[Dialogue, list[list[Beam]]]]:
        dialogues, batch = [example.dialogue for example in examples], collate(examples, is_decoded)
        with (
            memory_advice("Lower batch_size or beam_size in --decode_hparams."),
            refusals.reported(),
        ):
            texts, scores, *attention = (part.numpy() for part in answer_batch(batch))
        answers: list[list[list[Beam]]] = [[] for _ in dialogues]
        for turn, row in enumerate(batch.turns.dialogue.numpy()):
            evidence: tuple[Span, ...] = ()
            if self._rate:
                frames = int(batch.features[self.model.streams[0].name].counts[row])
                evidence = tuple(evidence_spans(attention[0][turn, :, :frames], self._rate))
            beams = zip(texts[turn], scores[turn].tolist(), strict=True)
            answers[row].append([Beam(t.decode(), s, evidence) for t, s in beams if s > -np.inf])
        return list(zip(dialogues, answers, strict=True))


def _frames(example: Example) -> int:
    """A short video counts for more, since it may be padded to a long one."""
    return max(_FRAMES_AT_ONCE // _VIDEOS_AT_ONCE, *map(len, example.frames.values()))


def _turns(example: Example) -> int:
    return sum(map(is_decoded, example.dialogue.turns))
