"""Batched beam search. It sees a model only through one step, and never its weights."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.modeling.mode import Mode

# (memory, state, previous ids [turns, beams]) -> (log-probabilities [turns * beams, words], state)
StepFunction = Callable[[Any, Any, tf.Tensor], tuple[tf.Tensor, Any]]

_REPACK_BELOW = 0.7  # Finished turns are dropped once fewer than this share are still going.
_CHUNK = 64


class Hypotheses(NamedTuple):
    """Best first. A hypothesis that does not exist, as in a very wide beam, scores -inf."""

    ids: tf.Tensor  # [turns, beams, max_length], padded with <eos>
    scores: tf.Tensor  # [turns, beams]: log-probability over the length penalty


class _Beams(NamedTuple):
    """Every part has a row for each beam of each turn."""

    ids: tf.Tensor  # [rows, max_length]
    last: tf.Tensor  # [rows]: the id that the next step reads.
    log_prob: tf.Tensor  # [rows, 1]
    length: tf.Tensor  # [rows, 1]: tokens, <eos> included.
    finished: tf.Tensor  # [rows, 1]
    state: Any


@dataclass(frozen=True)
class BeamSearch:
    """Keeps the `beam_size` best hypotheses, finished or not, until all have finished.

    They are ranked by log-probability over ((5 + length) / 6) ** alpha, as in Tensor2Tensor.
    """

    step: StepFunction
    keep_turns: Callable[[Any, tf.Tensor], Any]  # (memory, [turns] mask) -> memory
    eos_id: int
    never_decoded: Sequence[int]
    hparams: DecodeHParams

    def __call__(self, memory: Any, state: Any, mode: Mode) -> Hypotheses:
        """`state`'s tensors are [turns, ...]."""
        found = (self._search_one if mode is Mode.LONE_TURN else self._search_many)(memory, state)
        size = self.hparams.beam_size
        return Hypotheses(
            tf.reshape(found.ids, [-1, size, self.hparams.max_length]),
            tf.reshape(found.scores, [-1, size]),
        )

    def word_by_word(self, memory: Any, state: Any, log_probs: tf.Tensor) -> Iterator[Hypotheses]:
        """One turn's hypotheses after each step, from its first word's `log_probs` [1, words].

        The loop is Python's, for a model whose steps are slow enough to be worth watching.
        """
        size = self.hparams.beam_size
        beams = self._start(tf.zeros([1], tf.int32), 1)  # Its state is the row that it came from.
        log_probs = tf.tile(log_probs, [size, 1])
        while True:
            beams, found, going = self._choose_once(beams, log_probs)
            yield found
            if not going:
                return
            state = _rows(state, beams.state) if size > 1 else state
            log_probs, state = self.step(memory, state, beams.last[None])
            beams = beams._replace(state=tf.range(size))

    @functools.cached_property
    def _choose_once(self) -> Callable[[_Beams, tf.Tensor], tuple[_Beams, Hypotheses, tf.Tensor]]:
        def choose(beams: _Beams, log_probs: tf.Tensor) -> tuple[_Beams, Hypotheses, tf.Tensor]:
            beams = self._choose(beams, log_probs)
            return beams, self._hypotheses(beams), self._going(beams)[0]

        return tf.function(choose, autograph=False)

    def _search_one(self, memory: Any, state: Any) -> Hypotheses:
        """A lone turn's time goes to launching ops, and with fixed shapes many fold away."""
        # These slices cut nothing. Without them, the graph optimiser can match a dimension of the
        # memory with this loop's fixed ones, and conclude that every batch has one turn.
        memory = tf.nest.map_structure(lambda part: part[: tf.size(part)], memory)
        return self._hypotheses(self._extend_until(self._start(state, 1), memory, share=0))

    def _search_many(self, memory: Any, state: Any) -> Hypotheses:
        """Drops the finished turns from time to time."""

        def extend_and_repack(beams: _Beams, row: tf.Tensor, memory: Any, found: Hypotheses) -> Any:
            beams = self._extend_until(beams, memory, _REPACK_BELOW)
            found = tf.nest.map_structure(
                lambda old, new: tf.tensor_scatter_nd_update(old, row[:, None], new),
                found,
                self._hypotheses(beams),
            )
            going = self._going(beams)
            kept = tf.where(tf.reshape(tf.stack([going] * size, 1), [-1]))[:, 0]
            return *_rows((beams, row), kept), self.keep_turns(memory, going), found

        turns = tf.shape(tf.nest.flatten(state)[0])[0]
        size, beams = self.hparams.beam_size, self._start(state, turns)
        start = beams, tf.range(turns * size), memory, self._hypotheses(beams)
        any_rows = tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), start)
        ended = tf.while_loop(
            lambda *loop: tf.size(loop[1]) > 0, extend_and_repack, start, any_rows
        )
        return ended[-1]

    def _start(self, state: Any, turns: tf.Tensor | int) -> _Beams:
        size = self.hparams.beam_size
        row = tf.range(turns * size)
        is_copy = (row % size > 0)[:, None]  # Beams start alike, so only the first one counts.
        return _Beams(
            ids=tf.fill([turns * size, self.hparams.max_length], self.eos_id),
            last=tf.fill([turns * size], self.eos_id),
            log_prob=tf.where(is_copy, -np.inf, 0.0),
            length=tf.zeros([turns * size, 1], tf.int32),
            finished=is_copy,
            state=_rows(state, row // size),
        )

    def _extend_until(self, beams: _Beams, memory: Any, share: float) -> _Beams:
        """Until no more than that share of the turns are still going."""
        shapes = tf.nest.map_structure(lambda part: part.shape, beams)
        return tf.while_loop(
            lambda beams: tf.reduce_mean(tf.cast(self._going(beams), tf.float32)) > share,
            lambda beams: [
                tf.nest.map_structure(tf.ensure_shape, self._extend(beams, memory), shapes)
            ],
            [beams],
        )[0]

    def _going(self, beams: _Beams) -> tf.Tensor:
        """[turns]: whether each needs another step."""
        return ~tf.reduce_all(tf.reshape(beams.finished, [-1, self.hparams.beam_size]), 1)

    def _extend(self, beams: _Beams, memory: Any) -> _Beams:
        previous = tf.reshape(beams.last, [-1, self.hparams.beam_size])
        log_probs, state = self.step(memory, beams.state, previous)
        return self._choose(beams._replace(state=state), log_probs)

    def _choose(self, beams: _Beams, log_probs: tf.Tensor) -> _Beams:
        """The best beams that one more word makes, by its `log_probs` [rows, words]."""
        size, max_length = self.hparams.beam_size, self.hparams.max_length
        if 0 < self.hparams.no_repeat_ngram_size <= max_length:
            log_probs = _without_repeats(log_probs, beams, self.hparams.no_repeat_ngram_size)
        # Each beam's best few words, [rows, options]: `size` of them, even if some are barred.
        options = min(size + len(self.never_decoded) + 1, log_probs.shape[1])
        gains, words = _top_k(log_probs, options)
        barred = (words == self.eos_id) & (beams.length < self.hparams.min_length)
        for word in self.never_decoded:
            barred |= words == word
        gains = tf.where(barred, -np.inf, gains)
        # A finished beam has one option: to stay as it is.
        gains = tf.where(beams.finished, [0.0] + [-np.inf] * (options - 1), gains)
        words = tf.where(beams.finished, self.eos_id, words)
        log_prob = beams.log_prob + gains
        length = beams.length + tf.cast(~beams.finished, tf.int32)

        scores = tf.reshape(self._score(log_prob, length), [-1, size * options])
        first = tf.range(0, tf.size(scores), size * options)[:, None]
        chosen = tf.reshape(first + tf.math.top_k(scores, size).indices, [-1])
        word, log_prob = (tf.gather(tf.reshape(x, [-1, 1]), chosen) for x in (words, log_prob))
        ids, place, length, state = _rows(
            (beams.ids, beams.length, length, beams.state), chosen // options
        )
        ids = tf.where(tf.range(max_length) == place, word, ids)
        finished = (word == self.eos_id) | tf.math.is_inf(log_prob) | (length == max_length)
        return _Beams(ids, word[:, 0], log_prob, length, finished, state)

    def _score(self, log_prob: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return log_prob / ((5 + tf.cast(length, tf.float32)) / 6) ** self.hparams.alpha

    def _hypotheses(self, beams: _Beams) -> Hypotheses:
        return Hypotheses(beams.ids, self._score(beams.log_prob, beams.length))


def _without_repeats(log_probs: tf.Tensor, beams: _Beams, size: int) -> tf.Tensor:
    """Bars each word that would end a run of `size` that its beam has had, unless none is left."""
    runs = beams.ids.shape[1] - size + 1
    is_repeat = tf.range(runs) + size <= beams.length  # [rows, runs], by where each one starts.
    for offset in range(size - 1):
        recent = tf.maximum(beams.length - size + 1 + offset, 0)
        word = tf.gather(beams.ids, recent, batch_dims=1)
        is_repeat &= beams.ids[:, offset : offset + runs] == word
    found = tf.cast(tf.where(is_repeat), tf.int32)
    barred = tf.stack([found[:, 0], tf.gather_nd(beams.ids[:, size - 1 :], found)], 1)
    allowed = tf.tensor_scatter_nd_update(log_probs, barred, tf.fill(tf.shape(found)[:1], -np.inf))
    return tf.where(tf.reduce_max(allowed, 1, keepdims=True) > -np.inf, allowed, log_probs)


def _top_k(values: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k`, faster on long rows: the k best lie in the k chunks with the best maxima."""
    chunks = -(-values.shape[1] // _CHUNK)
    if chunks <= 2 * k:
        return tf.math.top_k(values, k)
    if missing := chunks * _CHUNK - values.shape[1]:
        values = tf.pad(values, [[0, 0], [0, missing]], constant_values=-np.inf)
    values = tf.reshape(values, [-1, chunks, _CHUNK])
    best_chunks = tf.math.top_k(tf.reduce_max(values, -1), k).indices  # [rows, k]
    candidates = tf.reshape(tf.gather(values, best_chunks, batch_dims=1), [-1, k * _CHUNK])
    best, place = tf.math.top_k(candidates, k)
    return best, tf.gather(best_chunks, place // _CHUNK, batch_dims=1) * _CHUNK + place % _CHUNK


def _rows(tensors: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), tensors)
