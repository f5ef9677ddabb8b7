"""A model's tokeniser: text to word ids and back, in TensorFlow ops, so that it exports."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.tokenizer import tokenize_tensor

EOS, UNKNOWN = "<eos>", "<unk>"
RESERVED = (EOS, UNKNOWN)


class Vocabulary(tf.Module):
    """Words by id. `<eos>` ends every utterance, and so also serves as the start token."""

    eos_id = RESERVED.index(EOS)
    unknown_id = RESERVED.index(UNKNOWN)
    never_decoded = (unknown_id,)

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__()
        self.digest = hashlib.sha256("\n".join(words).encode()).hexdigest()
        self._words = tf.constant(words)
        self._ids = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(self._words, tf.range(len(words))),
            default_value=self.unknown_id,
        )

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], min_count: int, max_size: int) -> Self:
        frequent = sorted(
            (word for word, count in counts.items() if count >= min_count),
            key=lambda word: (-counts[word], word),
        )
        words = [*RESERVED, *frequent][:max_size]
        if len(words) <= len(RESERVED):
            raise UserError("No word is left: lower min_word_count, or raise max_vocab_size.")
        return cls(words)

    @classmethod
    def load(cls, path: Path) -> Self:
        words = path.read_text(encoding="utf-8", errors="replace").splitlines()
        if tuple(words[: len(RESERVED)]) != RESERVED or len(set(words)) < len(words):
            raise UserError(f"{path} is damaged: expected {RESERVED}, then each word once.")
        return cls(words)

    @property
    def words(self) -> list[str]:
        return [word.decode() for word in self._words.numpy()]

    @property
    def size(self) -> int:
        return int(self._words.shape[0])

    def split(self, texts: tf.Tensor) -> Sequences:
        """Each of `texts` [rows] as its tokens, and then `<eos>`."""
        ended = tokenize_tensor(texts) + f" {EOS}"
        positions, tokens, _ = tf.raw_ops.StringSplitV2(input=ended, sep="")
        lengths = tf.math.segment_sum(tf.ones_like(tokens, tf.int32), positions[:, 0])
        return Sequences.from_flat(tokens, lengths)

    def encode(self, texts: tf.Tensor) -> Sequences:
        """The ids of `split(texts)`."""
        tokens = self.split(texts)
        return tokens.with_values(self.look_up(tokens.values))

    def look_up(self, tokens: tf.Tensor) -> tf.Tensor:
        return self._ids.lookup(tokens)

    def decode(self, ids: tf.Tensor, extra_words: tf.Tensor | None = None) -> tf.Tensor:
        """[turns, beams, time] ids, padded with `<eos>`, to [turns, beams] texts.

        Ids past the vocabulary's are the turn's own `extra_words` [turns, n].
        """
        words = tf.gather(self._words, tf.minimum(ids, self.size - 1))
        if extra_words is not None:
            extra = tf.gather(extra_words, tf.maximum(ids - self.size, 0), batch_dims=1)
            words = tf.where(ids < self.size, words, extra)
        words = tf.where(ids == self.eos_id, "", words)
        return tf.strings.strip(tf.strings.reduce_join(words, axis=-1, separator=" "))


def closed_words(vocabulary: tf.Module) -> frozenset[str] | None:
    """All that a vocabulary knows, or None if it spells words from pieces.

    It may be one that an export restored, which has its tables and none of its methods.
    """
    if hasattr(vocabulary, "_ranks"):
        return None
    words, _ = tf.raw_ops.LookupTableExportV2(
        table_handle=vocabulary._ids.resource_handle, Tkeys=tf.string, Tvalues=tf.int32
    )
    return frozenset(word.decode() for word in words.numpy())
