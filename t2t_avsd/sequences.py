"""Sequences of uneven length, held as one table of items and an index into it."""

from typing import NamedTuple

import tensorflow as tf


class Sequences(NamedTuple):
    """Row r is `values[index[r, :lengths[r]]]`.

    Rows may share items. So reversing rows, reordering them or taking their prefixes moves no
    data, and whatever is done to `values` is done once for all the rows that share them.
    """

    values: tf.Tensor  # [items, ...]
    index: tf.Tensor  # [rows, time]. Past a row's end, it points at any item.
    lengths: tf.Tensor  # [rows]

    @classmethod
    def from_flat(cls, values: tf.Tensor, lengths: tf.Tensor) -> Sequences:
        """From rows laid end to end."""
        index = tf.cumsum(lengths, exclusive=True)[:, None] + tf.range(tf.reduce_max(lengths))
        return cls(values, tf.minimum(index, tf.shape(values)[0] - 1), lengths)

    @classmethod
    def from_padded(cls, padded: tf.Tensor, lengths: tf.Tensor) -> Sequences:
        """From [rows, time, ...]."""
        shape = tf.shape(padded)
        index = tf.reshape(tf.range(shape[0] * shape[1]), shape[:2])
        item = [size or shape[axis] for axis, size in enumerate(padded.shape[2:], 2)]
        return cls(tf.reshape(padded, [shape[0] * shape[1], *item]), index, lengths)

    def mask(self) -> tf.Tensor:
        """[rows, time], true on real items."""
        return tf.range(tf.shape(self.index)[1]) < self.lengths[:, None]

    def padded(self) -> tf.Tensor:
        """[rows, time, ...], with arbitrary items as the padding."""
        return tf.gather(self.values, self.index)

    def flat(self) -> tf.Tensor:
        """[sum of lengths, ...]: the rows laid end to end."""
        return tf.gather(self.values, tf.gather_nd(self.index, tf.where(self.mask())))

    def row_ids(self) -> tf.Tensor:
        """[sum of lengths]: the row that each item of `flat()` is in."""
        return tf.cast(tf.where(self.mask())[:, 0], tf.int32)

    def last(self) -> tf.Tensor:
        """[rows, ...]: each row's last item."""
        return tf.gather(self.values, tf.gather(self.index, self.lengths - 1, batch_dims=1))

    def with_values(self, values: tf.Tensor) -> Sequences:
        return self._replace(values=values)

    def reversed(self) -> Sequences:
        return self._replace(index=tf.reverse_sequence(self.index, self.lengths, seq_axis=1))

    def trimmed(self) -> Sequences:
        """Padded no further than its longest row."""
        return self._replace(index=self.index[:, : tf.reduce_max(self.lengths)])

    def select(self, rows: tf.Tensor, lengths: tf.Tensor | None = None) -> Sequences:
        """The given rows, in that order, cut to `lengths` if given."""
        if lengths is None:
            lengths = tf.gather(self.lengths, rows)
        return Sequences(self.values, tf.gather(self.index, rows), lengths)


class Padded(NamedTuple):
    """Rows of uneven length, side by side."""

    items: tf.Tensor  # [rows, time, depth], padded with any finite values.
    lengths: tf.Tensor  # [rows]

    @classmethod
    def of(cls, rows: Sequences) -> Padded:
        return cls(rows.padded(), rows.lengths)

    def mask(self) -> tf.Tensor:
        """[rows, time], true on real items."""
        return tf.range(tf.shape(self.items)[1]) < self.lengths[:, None]
