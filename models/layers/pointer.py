"""Copying: a word is either written from the vocabulary, or pointed at in the turn's own text.

One softmax runs over the sources' tokens and a sentinel, which takes the share of the vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.models.cross_entropy import Copying
from t2t_avsd.models.kernels.products import batch_product
from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.vocabulary import Vocabulary

EXTRA_WORDS = 64  # The different unknown words that a turn can copy, its first source's first.


class Copyable(NamedTuple):
    """Each source is padded to its longest row, and their tokens then stand side by side."""

    states: list[tf.Tensor]  # For each source, [turns, its tokens, width]
    ids: tf.Tensor  # [turns, tokens]. An unknown word's is past the vocabulary. Padding's is -1.
    extra_words: tf.Tensor  # [turns, EXTRA_WORDS]: how those are spelt.

    @classmethod
    def of(
        cls, states: list[tf.Tensor], tokens: Sequence[Sequences], vocabulary: Vocabulary
    ) -> Copyable:
        """`tokens` are each source's strings, with a row for each turn."""
        is_token = tf.concat([source.mask() for source in tokens], 1)
        ids = tf.concat([s.with_values(vocabulary.look_up(s.values)).padded() for s in tokens], 1)
        places = tf.cast(tf.where(is_token & (ids == vocabulary.unknown_id)), tf.int32)
        words = tf.gather_nd(tf.concat([source.padded() for source in tokens], 1), places)

        # Number each turn's unknown words from 0, as they first come.
        turn, turns = places[:, 0], tf.shape(ids)[0]
        number = tf.unique(tf.strings.as_string(turn) + " " + words).idx
        number -= tf.gather(tf.math.unsorted_segment_min(number, turn, turns), turn)
        places, words, turn, number = (
            tf.boolean_mask(x, number < EXTRA_WORDS) for x in (places, words, turn, number)
        )
        ids = tf.tensor_scatter_nd_update(ids, places, vocabulary.size + number)
        spellings = tf.tensor_scatter_nd_update(
            tf.fill([turns, EXTRA_WORDS], ""), tf.stack([turn, number], 1), words
        )
        return cls(states, tf.where(is_token, ids, -1), spellings)

    def ids_of(self, tokens: tf.Tensor, turn: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
        """For the strings `tokens` [tokens], each said in answer to `turn` [tokens]."""
        same = tf.gather(self.extra_words, turn) == tokens[:, None]
        extra = vocabulary.size + tf.argmax(same, 1, tf.int32)
        return tf.where(tf.reduce_any(same, 1), extra, vocabulary.look_up(tokens))


class Shares(NamedTuple):
    """They sum to 1."""

    copied: tf.Tensor  # [turns, queries, tokens]
    log_written: tf.Tensor  # [turns, queries]


class Pointer(Layer):
    """A token's score is (W h)·m + w·h, plus u·h if it follows the answer's last word.

    The last term lets a copied phrase go on, whatever its words. Each source has its own weights.
    """

    def __init__(self, *, sources: Sequence[str], width: int, name: str) -> None:
        super().__init__(name=name)
        self.queries = [Linear(width + 2, name=f"{name}_{source}") for source in sources]

    def call(
        self, hidden: Sequences, previous: tf.Tensor, text: Copyable, training: bool = False
    ) -> Shares:
        """A turn's row of `hidden` has its decoder's states, after the ids `previous`, padded."""
        matches, bonuses = [], []
        for linear, states in zip(self.queries, text.states, strict=True):
            # [turns, queries, width + 2]: W h, w·h and u·h.
            query = hidden.with_values(linear(hidden.values)).padded()
            match = batch_product(query[:, :, :-2], states, transpose_right=True, training=training)
            matches.append(match + query[:, :, -2:-1])
            bonuses.append(tf.broadcast_to(query[:, :, -1:], tf.shape(match)))
        # Every source's first word follows an <eos>, as its other utterances' first words do.
        before = tf.maximum(tf.pad(text.ids, [[0, 0], [1, 0]])[:, None, :-1], Vocabulary.eos_id)
        scores = tf.concat(matches, 2) + tf.where(text.ids < 0, -1e9, 0.0)[:, None]
        scores += tf.where(before == previous[:, :, None], tf.concat(bonuses, 2), 0.0)
        log_shares = tf.nn.log_softmax(tf.pad(scores, [[0, 0], [0, 0], [0, 1]]))
        return Shares(tf.exp(log_shares[:, :, :-1]), log_shares[:, :, -1])


def mix_all(logits: tf.Tensor, shares: Shares, text: Copyable) -> tf.Tensor:
    """[turns * beams, words] to log-probabilities [turns * beams, words + EXTRA_WORDS]."""
    written = tf.nn.softmax(logits) * tf.exp(tf.reshape(shares.log_written, [-1, 1]))
    written = tf.pad(written, [[0, 0], [0, EXTRA_WORDS]])
    firsts = tf.reshape(
        tf.range(0, tf.size(written), written.shape[1]), tf.shape(shares.log_written)
    )
    places = firsts[:, :, None] + tf.maximum(text.ids, 0)[:, None]
    mixed = tf.tensor_scatter_nd_add(
        tf.reshape(written, [-1]), tf.reshape(places, [-1, 1]), tf.reshape(shares.copied, [-1])
    )
    return tf.math.log(tf.reshape(mixed, [-1, written.shape[1]]))


def copying_of(targets: Sequences, words: int, shares: Shares, text: Copyable) -> Copying:
    """For the loss. `targets` are the ids of each turn's answer, laid end to end."""
    is_target = targets.padded()[:, :, None] == text.ids[:, None]
    copied = tf.reduce_sum(tf.where(is_target, shares.copied, 0.0), 2)
    by_turn = tf.math.log(copied + 1e-30), shares.log_written
    by_token = (Sequences.from_padded(part, targets.lengths).flat() for part in by_turn)
    return Copying._make([*by_token, targets.values < words])
