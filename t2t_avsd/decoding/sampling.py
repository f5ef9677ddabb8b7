"""Sampling, as a search that is left one word to choose at each step."""

import secrets
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd.decoding.beam_search import BeamSearch


class Sampling(NamedTuple):
    temperature: tf.Tensor  # Above 0.
    seed: tf.Tensor

    @classmethod
    def of(cls, temperature: float, seed: int | None) -> Sampling:
        seed = secrets.randbits(63) if seed is None else seed % 2**63
        return cls(tf.constant(temperature, tf.float32), tf.constant(seed, tf.int64))

    def applied_to(self, search: BeamSearch, state: Any) -> tuple[BeamSearch, Any]:
        """A search that draws each word of a lone turn, and its state, which counts the words."""

        def step(memory: Any, counted: Any, previous: tf.Tensor) -> tuple[tf.Tensor, Any]:
            own, length = counted
            log_probs, own = search.step(memory, own, previous)
            return self.only_drawn(search, log_probs, length[0]), (own, length + 1)

        return replace(search, step=step), (state, tf.zeros([1], tf.int32))

    def only_drawn(
        self, search: BeamSearch, log_probs: tf.Tensor, length: tf.Tensor | int
    ) -> tf.Tensor:
        """`log_probs` [rows, words], with all but one word barred. `length` words came before."""
        words = tf.range(log_probs.shape[1])
        barred = (words == search.eos_id) & (length < search.hparams.min_length)
        for word in search.never_decoded:
            barred |= words == word
        # The largest of these is a draw from the softmax of log_probs / temperature.
        uniform = tf.random.stateless_uniform(words.shape, [self.seed, tf.cast(length, tf.int64)])
        noisy = log_probs - self.temperature * tf.math.log(-tf.math.log(uniform))
        drawn = tf.argmax(tf.where(barred, -np.inf, noisy), 1, tf.int32)
        return tf.where(words == drawn[:, None], log_probs, -np.inf)
