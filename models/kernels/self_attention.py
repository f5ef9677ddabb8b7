"""A language model's attention, in which a dialogue's turns share the keys of their history."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.models.kernels.attention import MASKED
from t2t_avsd.models.kernels.products import batch_product, softmax
from t2t_avsd.sequences import Sequences


class Cache(NamedTuple):
    """One block's keys and values, each [rows, heads, time, depth]."""

    keys: tf.Tensor
    values: tf.Tensor

    @classmethod
    def of(cls, rows: Sequences, keys: tf.Tensor, values: tf.Tensor) -> Cache:
        return cls(_by_head(rows, keys), _by_head(rows, values))

    def emptied(self, rows: tf.Tensor) -> Cache:
        """Those rows with no token. Their static shape does not say so, since a loop grows them."""
        zero = tf.minimum(tf.size(rows), 0)
        return Cache(*(tf.gather(part[:, :, :zero], rows) for part in self))

    def extended(self, keys: tf.Tensor, values: tf.Tensor) -> Cache:
        """By one token for each row: [rows, heads, depth]."""
        return self.joined(Cache(keys[:, :, None], values[:, :, None]))

    def joined(self, later: Cache) -> Cache:
        return Cache(*(tf.concat(pair, 2) for pair in zip(self, later, strict=True)))


def bias_of(visible: tf.Tensor) -> tf.Tensor:
    """[rows, queries, time] to what every head adds to its scores."""
    return tf.where(visible, 0.0, MASKED)[:, None]


def attend(
    queries: tf.Tensor,
    caches: Sequence[Cache],
    bias: tf.Tensor,
    multiply: Callable[..., tf.Tensor] = batch_product,
) -> tf.Tensor:
    """`queries` [rows, heads, count, depth] attend over the caches, as if those were joined.

    A cache of one row serves every row, and is not copied.
    """
    scores = tf.concat([multiply(queries, cache.keys, False, True) for cache in caches], 3)
    lengths = [tf.shape(cache.keys)[2] for cache in caches]
    weights = tf.split(softmax(scores + bias), lengths, 3)
    return tf.add_n([multiply(w, cache.values) for w, cache in zip(weights, caches, strict=True)])


def attend_within(
    rows: Sequences, queries: tf.Tensor, cache: Cache, visible: tf.Tensor, training: bool
) -> tf.Tensor:
    """Each of `queries` [tokens, heads, depth] attends over its own row. `rows` indexes them."""
    if training:  # A step has few rows, and repays oneDNN's compiling for them.
        return _attend(rows, queries, cache, visible, tf.linalg.matmul)

    # One at a time, so that no row pays for the square of the longest one's length.
    def add_row(row: tf.Tensor, found: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        length = rows.lengths[row]
        own = Cache(*(part[row : row + 1, :, :length] for part in cache))
        seen = visible[tf.minimum(row, tf.shape(visible)[0] - 1), None, :length, :length]
        alone = rows.select(row[None]).trimmed()
        return row + 1, found.write(row, _attend(alone, queries, own, seen, batch_product))

    count = tf.size(rows.lengths)
    found = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=queries.shape)
    return tf.while_loop(lambda row, _: row < count, add_row, (0, found))[1].concat()


def _attend(
    rows: Sequences,
    queries: tf.Tensor,
    cache: Cache,
    visible: tf.Tensor,
    multiply: Callable[..., tf.Tensor],
) -> tf.Tensor:
    return _flat(attend(_by_head(rows, queries), [cache], bias_of(visible), multiply), rows)


def attend_onwards(
    beams: Sequences, queries: tf.Tensor, shared: Cache, bias: tf.Tensor, own: Cache
) -> tf.Tensor:
    """Each beam's query attends over its dialogue's `shared` row, and its `own` answer so far.

    `beams` indexes `queries` [beams, heads, depth] by dialogue, so a shared row is read once.
    """
    early = batch_product(_by_head(beams, queries), shared.keys, transpose_right=True) + bias
    late = batch_product(queries[:, :, None], own.keys, transpose_right=True)[:, :, 0]
    weights = softmax(tf.concat([_flat(early, beams), late], 2))  # [beams, heads, time]
    split = tf.shape(shared.keys)[2]
    found = _flat(batch_product(_by_head(beams, weights[:, :, :split]), shared.values), beams)
    return found + batch_product(weights[:, :, None, split:], own.values)[:, :, 0]


def _by_head(rows: Sequences, items: tf.Tensor) -> tf.Tensor:
    """[items, heads, depth] to [rows, heads, time, depth]."""
    heads = items.shape[1]
    flat = tf.reshape(items, [tf.shape(items)[0] * heads, items.shape[2] or tf.shape(items)[2]])
    return tf.gather(flat, heads * rows.index[:, None] + tf.range(heads)[:, None])


def _flat(by_head: tf.Tensor, rows: Sequences) -> tf.Tensor:
    """Undoes `_by_head`, for rows that are laid end to end."""
    heads, length = by_head.shape[1], tf.shape(by_head)[2]
    row, time = tf.unstack(tf.cast(tf.where(rows.mask()), tf.int32)[:, :, None], axis=1)
    flat = tf.reshape(by_head, [-1, by_head.shape[3] or tf.shape(by_head)[3]])
    return tf.gather(flat, (row * heads + tf.range(heads)) * length + time)
