"""GPT-2's word pieces, in core TensorFlow ops, so that an export needs nothing else.

A model keeps only some of the pieces: our text has no capitals, and each kept one costs every step.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Self

import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.tokenizer import tokenize_tensor
from t2t_avsd.text.vocabulary import EOS, RESERVED, Vocabulary

# GPT-2's files spell a printable byte as itself, and the n-th of the others as character 256 + n.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + n): b for n, b in enumerate(_OTHERS)}
# GPT-2 read "doesn't, no." and never "doesn 't , no .", so those marks follow with no space.
_SPACED = "^([^.,?!'])", r" \1"
_NO_MERGE = tf.int32.max
_PART_BYTES = 64  # Merging is quadratic, so a longer word is merged in parts of this size.


def piece_bytes(piece: str) -> bytes:
    return bytes(map(_BYTES.__getitem__, piece))


class Pieces(Vocabulary):
    """`words` are the reserved ones, and then pieces as GPT-2 spells them, in its own order.

    That is the order in which they were merged, so a piece's id is its rank. `split` gives words.
    """

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__(words)
        spellings = [b""] * len(RESERVED) + list(map(piece_bytes, words[len(RESERVED) :]))
        self._spellings = tf.constant(spellings)
        ranks = tf.range(len(RESERVED), len(words))
        self._ranks = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(spellings[len(RESERVED) :], ranks), _NO_MERGE
        )

    @classmethod
    def chosen_from(cls, pieces: Sequence[str], counts: Mapping[str, int], max_size: int) -> Self:
        """Every byte, then the parts of the commonest words, then the commonest other pieces."""
        by_bytes = {piece_bytes(piece): piece for piece in pieces}
        single = [piece for piece in pieces if len(piece) == 1]
        if max_size < len(RESERVED) + len(single):
            raise UserError(f"max_vocab_size must be at least {len(RESERVED) + len(single)}.")
        wanted = list(single)
        for word in sorted(counts, key=lambda word: (-counts[word], word)):
            text = re.sub(*_SPACED, word).encode()
            parts = (text[i : i + n] for n in range(2, 33) for i in range(len(text) - n + 1))
            wanted += filter(None, map(by_bytes.get, parts))
        wanted += [piece for text, piece in by_bytes.items() if text == text.lower()]
        kept = set(list(dict.fromkeys(wanted))[: max_size - len(RESERVED)])
        return cls([*RESERVED, *filter(kept.__contains__, pieces)])

    def encode(self, texts: tf.Tensor) -> Sequences:
        """Each of `texts` [rows] as the ids of its pieces, and then `<eos>`."""
        words = self.split(texts)
        ids, word = self.cut(words.values)
        return Sequences.from_flat(
            ids, tf.math.segment_sum(tf.math.bincount(word), words.row_ids())
        )

    def cut(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`words` [words] to the ids of their pieces, and the word that each is of: [pieces]."""
        spaced = tf.strings.regex_replace(words, *_SPACED)
        is_whole = (words == EOS) | (self._ranks.lookup(spaced) < _NO_MERGE)
        # Most words are one piece. The others start as bytes.
        places, pieces, _ = tf.raw_ops.StringSplit(
            input=tf.where(is_whole, " ", spaced), delimiter=""
        )
        word, number = tf.unstack(tf.cast(places, tf.int32), axis=1)
        whole = tf.gather(tf.where(is_whole, spaced, ""), word)
        pieces = tf.where(whole == "", pieces, whole)
        part = tf.cumsum(tf.cast(number % _PART_BYTES == 0, tf.int32)) - 1

        pieces, merged_part, _ = tf.while_loop(
            lambda *loop: tf.reduce_min(loop[2]) < _NO_MERGE,
            self._merge,
            (pieces, part, self._pair_ranks(pieces, part)),
            (tf.TensorShape([None]),) * 3,
        )
        word = tf.gather(tf.math.segment_min(word, part), merged_part)
        is_end = tf.gather(words == EOS, word)
        return tf.where(is_end, self.eos_id, self._ranks.lookup(pieces)), word

    def decode(self, ids: tf.Tensor, extra_words: tf.Tensor | None = None) -> tf.Tensor:
        """[turns, beams, time] ids, padded with `<eos>`, to texts split as the corpus is."""
        text = tf.strings.reduce_join(tf.gather(self._spellings, ids), axis=-1)
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="replace")
        return tokenize_tensor(text)

    def _pair_ranks(self, pieces: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
        """[pieces]: the rank of each joined to the next of its part."""
        ranks = tf.where(
            part[:-1] == part[1:], self._ranks.lookup(pieces[:-1] + pieces[1:]), _NO_MERGE
        )
        return tf.pad(ranks, [[0, 1]], constant_values=_NO_MERGE)

    def _merge(self, pieces: tf.Tensor, part: tf.Tensor, ranks: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Joins each part's best pair, the first of equals."""
        place = tf.range(tf.size(part))
        is_best = (ranks < _NO_MERGE) & (ranks == tf.gather(tf.math.segment_min(ranks, part), part))
        first = tf.math.segment_min(tf.where(is_best, place, _NO_MERGE), part)
        joins = place == tf.gather(first, part)
        pieces = tf.where(joins, pieces + tf.roll(pieces, -1, 0), pieces)
        pieces, part = (tf.boolean_mask(x, ~tf.roll(joins, 1, 0)) for x in (pieces, part))
        return pieces, part, self._pair_ranks(pieces, part)
