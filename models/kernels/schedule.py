"""Stepping through rows of uneven length with no padding.

Rows go longest first, so those still running at any step are the first few, and the batch
shrinks as they end. Items are stored step by step: all the first items, then all the second.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd.sequences import Sequences

# (step, rows running, carry) -> (carry, what to record)
StepFunction = Callable[[tf.Tensor, tf.Tensor, Any], tuple[Any, Any]]


class Schedule(NamedTuple):
    order: tf.Tensor  # [rows]: the rows, longest first.
    sizes: tf.Tensor  # [steps]: how many are still running.
    starts: tf.Tensor  # [steps]: where each step's items begin.
    items: tf.Tensor  # [sum of lengths]: the index into `Sequences.values`, step by step.
    positions: tf.Tensor  # [rows, steps]: where each row's items are, in the original row order.

    @classmethod
    def of(cls, sequences: Sequences) -> Schedule:
        lengths, order = tf.math.top_k(sequences.lengths, tf.size(sequences.lengths))
        running = tf.range(lengths[0])[:, None] < lengths  # [steps, rows]
        sizes = tf.reduce_sum(tf.cast(running, tf.int32), axis=1)
        starts = tf.cumsum(sizes, exclusive=True)
        by_step = tf.transpose(tf.gather(sequences.index, order))
        items = tf.gather_nd(by_step, tf.where(running))
        positions = tf.math.invert_permutation(order)[:, None] + starts
        return cls(order, sizes, starts, items, tf.minimum(positions, tf.size(items) - 1))

    def at(self, step: tf.Tensor, size: tf.Tensor, stored: tf.Tensor) -> tf.Tensor:
        """One step's part of something stored step by step."""
        start = self.starts[step]
        return stored[start : start + size]

    def scan(self, function: StepFunction, carry: Any, reverse: bool = False) -> tuple[Any, Any]:
        """Calls `function` at every step. What it records comes back as TensorArrays."""
        any_rows = tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), carry)
        scalar = tf.TensorSpec([], tf.int32)
        # Traced once, ahead of the loop, whose arrays need the shapes of what it records.
        traced = tf.function(function, autograph=False).get_concrete_function(
            scalar, scalar, tf.nest.map_structure(tf.TensorSpec, any_rows)
        )
        steps = tf.size(self.sizes)
        recorded = traced.structured_outputs[1]
        arrays = [
            tf.TensorArray(tf.float32, steps, infer_shape=False, element_shape=record.shape)
            for record in tf.nest.flatten(recorded)
        ]

        def body(step: tf.Tensor, carry: Any, arrays: list[tf.TensorArray]) -> Any:
            carry, records = traced(step, self.sizes[step], carry)
            pairs = zip(arrays, tf.nest.flatten(records), strict=True)
            return step + (-1 if reverse else 1), carry, [a.write(step, r) for a, r in pairs]

        _, carry, arrays = tf.while_loop(
            lambda step, *_: step >= 0 if reverse else step < steps,
            body,
            (steps - 1 if reverse else 0, carry, arrays),
            (tf.TensorShape([]), any_rows, [tf.TensorShape(None)] * len(arrays)),
        )
        return carry, tf.nest.pack_sequence_as(recorded, arrays)


def grow(carried: tf.Tensor, size: tf.Tensor, joining: tf.Tensor) -> tf.Tensor:
    """Going backwards, the batch grows: adds the rows of `joining` that end at this step."""
    return tf.concat([carried, joining[tf.shape(carried)[0] : size]], 0)
