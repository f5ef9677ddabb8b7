"""Batched beam search. It sees a model only through one step, and never its weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd.decoding.hparams import DecodeHParams

# (memory, state, previous ids [turns, beams]) -> (log-probabilities [turns * beams, words], state)
StepFunction = Callable[[Any, Any, tf.Tensor], Sequence[Any]]

_REPACK_BELOW = 0.7  # Finished turns are dropped once fewer than this share are still going.
_CHUNK = 64


class Hypotheses(NamedTuple):
    """Best first. A hypothesis that does not exist, as in a very wide beam, scores -inf."""

    ids: tf.Tensor  # [turns, beams, max_length], padded with <eos>
    scores: tf.Tensor  # [turns, beams]: log-probability over the length penalty


class _Beams(NamedTuple):
    """Every part has a row for each beam of each turn."""

    ids: tf.Tensor  # [rows, 1 + steps so far], from the start token
    log_prob: tf.Tensor  # [rows, 1]
    length: tf.Tensor  # [rows, 1]: tokens, <eos> included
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

    def __call__(self, memory: Any, state: Any) -> Hypotheses:
        """`state`'s tensors are [turns, ...]."""
        size, max_length = self.hparams.beam_size, self.hparams.max_length
        turns = tf.shape(tf.nest.flatten(state)[0])[0]
        row = tf.range(turns * size)
        is_copy = (row % size > 0)[:, None]  # Beams start alike, so only the first one counts.
        beams = _Beams(
            ids=tf.fill([turns * size, 1], self.eos_id),
            log_prob=tf.where(is_copy, -np.inf, 0.0),
            length=tf.zeros([turns * size, 1]),
            finished=is_copy,
            state=_rows(state, row // size),
        )

        def run_and_repack(row: tf.Tensor, memory: Any, beams: _Beams, found: Hypotheses) -> Any:
            enough = _REPACK_BELOW * tf.cast(tf.size(row) // size, tf.float32)
            [beams] = _while(
                lambda beams: tf.reduce_sum(tf.cast(self._going(beams), tf.float32)) > enough,
                lambda beams: [self._extend(memory, beams)],
                [beams],
            )
            padding = [[0, 0], [0, 1 + max_length - tf.shape(beams.ids)[1]]]
            latest = Hypotheses(
                tf.pad(beams.ids[:, 1:], padding, constant_values=self.eos_id),
                self._score(beams.log_prob, beams.length),
            )
            found = tf.nest.map_structure(
                lambda old, new: tf.tensor_scatter_nd_update(old, row[:, None], new), found, latest
            )
            going = self._going(beams)
            kept = tf.where(tf.reshape(tf.stack([going] * size, 1), [-1]))[:, 0]
            return tf.gather(row, kept), self.keep_turns(memory, going), _rows(beams, kept), found

        found = Hypotheses(tf.zeros([turns * size, max_length], tf.int32), beams.log_prob)
        *_, found = _while(
            lambda row, *_: tf.size(row) > 0, run_and_repack, (row, memory, beams, found)
        )
        return Hypotheses(
            tf.reshape(found.ids, [-1, size, max_length]), tf.reshape(found.scores, [-1, size])
        )

    def _going(self, beams: _Beams) -> tf.Tensor:
        """[turns]: whether a turn needs another step."""
        finished = tf.reduce_all(tf.reshape(beams.finished, [-1, self.hparams.beam_size]), 1)
        return ~finished & (tf.shape(beams.ids)[1] <= self.hparams.max_length)

    def _score(self, log_prob: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return log_prob / ((5 + length) / 6) ** self.hparams.alpha

    def _extend(self, memory: Any, beams: _Beams) -> _Beams:
        size = self.hparams.beam_size
        log_probs, state, *_ = self.step(
            memory, beams.state, tf.reshape(beams.ids[:, -1], [-1, size])
        )

        # Each beam's best few words, [rows, options]: `size` of them, even if some are barred.
        options = min(size + len(self.never_decoded) + 1, log_probs.shape[1])
        gains, words = _top_k(log_probs, options)
        barred = np.zeros([2, log_probs.shape[1]], np.float32)
        barred[:, self.never_decoded] = barred[0, self.eos_id] = -np.inf
        may_end = tf.cast(tf.shape(beams.ids)[1] > self.hparams.min_length, tf.int32)
        gains += tf.gather(tf.gather(barred, may_end), words)
        # A finished beam has one option: to stay as it is.
        gains = tf.where(beams.finished, [0.0] + [-np.inf] * (options - 1), gains)
        words = tf.where(beams.finished, self.eos_id, words)
        log_prob = beams.log_prob + gains
        length = beams.length + tf.cast(~beams.finished, tf.float32)

        scores = tf.reshape(self._score(log_prob, length), [-1, size * options])
        first = tf.range(0, tf.size(scores), size * options)[:, None]
        chosen = tf.reshape(first + tf.math.top_k(scores, size).indices, [-1])
        word, log_prob = (tf.gather(tf.reshape(x, [-1, 1]), chosen) for x in (words, log_prob))
        ids, length, state = _rows((beams.ids, length, state), chosen // options)
        finished = (word == self.eos_id) | tf.math.is_inf(log_prob)
        return _Beams(tf.concat([ids, word], 1), log_prob, length, finished, state)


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


def _while(condition: Callable[..., tf.Tensor], body: Callable[..., Any], start: Any) -> Any:
    """A loop whose tensors may lose rows, and whose ids may grow."""

    def shape(tensor: tf.Tensor) -> tf.TensorShape:
        grows = tensor.dtype == tf.int32
        return tf.TensorShape([None, *(None if grows else n for n in tensor.shape[1:])])

    return tf.while_loop(condition, body, start, tf.nest.map_structure(shape, start))
