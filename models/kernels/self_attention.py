"""A language model's attention, in which a dialogue's turns share the keys of their history."""

from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.kernels.attention import MASKED
from t2t_avsd.models.kernels.products import batch_product


class Cache(NamedTuple):
    """One block's keys and values, each [rows, heads, time, depth]."""

    keys: tf.Tensor
    values: tf.Tensor

    @classmethod
    def of(cls, rows: Sequences, keys: tf.Tensor, values: tf.Tensor) -> "Cache":
        return cls(_by_head(rows, keys), _by_head(rows, values))

    def extended(self, keys: tf.Tensor, values: tf.Tensor) -> "Cache":
        """By one token for each row: [rows, heads, depth]."""
        pairs = zip(self, (keys, values), strict=True)
        return Cache(*(tf.concat([old, new[:, :, None]], 2) for old, new in pairs))


def bias_of(visible: tf.Tensor) -> tf.Tensor:
    """[rows, queries, time] to what every head adds to its scores."""
    return tf.where(visible, 0.0, MASKED)[:, None]


def attend_within(rows: Sequences, queries: tf.Tensor, cache: Cache, bias: tf.Tensor) -> tf.Tensor:
    """Each of `queries` [tokens, heads, depth] attends over its own row. `rows` indexes them."""
    # These products are large enough to repay oneDNN's compiling for each new shape.
    scores = tf.matmul(_by_head(rows, queries), cache.keys, transpose_b=True)
    return _flat(tf.nn.softmax(scores + bias) @ cache.values, rows)


def attend_onwards(
    beams: Sequences, queries: tf.Tensor, shared: Cache, bias: tf.Tensor, own: Cache
) -> tf.Tensor:
    """Each beam's query attends over its dialogue's `shared` row, and its `own` answer so far.

    `beams` indexes `queries` [beams, heads, depth] by dialogue, so a shared row is read once.
    """
    early = batch_product(_by_head(beams, queries), shared.keys, transpose_right=True) + bias
    late = batch_product(queries[:, :, None], own.keys, transpose_right=True)[:, :, 0]
    weights = tf.nn.softmax(tf.concat([_flat(early, beams), late], 2))  # [beams, heads, time]
    split = tf.shape(shared.keys)[2]
    found = _flat(batch_product(_by_head(beams, weights[:, :, :split]), shared.values), beams)
    return found + batch_product(weights[:, :, None, split:], own.values)[:, :, 0]


def _by_head(rows: Sequences, items: tf.Tensor) -> tf.Tensor:
    """[items, heads, depth] to [rows, heads, time, depth]."""
    return tf.transpose(rows.with_values(items).padded(), [0, 2, 1, 3])


def _flat(by_head: tf.Tensor, rows: Sequences) -> tf.Tensor:
    """Undoes `_by_head`, for rows that are laid end to end."""
    by_time = tf.transpose(by_head, [0, 2, 1, 3])
    return Sequences.from_padded(by_time, rows.lengths).flat()
