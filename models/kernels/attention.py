"""Attention over several memories of uneven length at once (Eqs. 134 to 139).

Histories run from one token to hundreds, so padding them to the longest would more than double
the work. Each (turn, source) pair is a *slot*, and its memory is cut into short blocks instead.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.models.kernels.products import batch_product
from t2t_avsd.sequences import Sequences

BLOCK = 16
MASKED = -1e9
_CHUNK = 64  # Blocks.


class Memory(NamedTuple):
    """Blocks in the order of their slots. Slot `turn * sources + source` has at least one."""

    values: tf.Tensor  # [blocks, BLOCK, depth]
    keys: tf.Tensor  # [blocks, BLOCK, depth]
    scorer: tf.Tensor  # [blocks, 1, depth]: Bahdanau's vector v for the block's source.
    bias: tf.Tensor  # [blocks, 1, BLOCK]: 0, or MASKED past the memory's end.
    slot: tf.Tensor  # [blocks]

    @classmethod
    def of(
        cls, sources: Sequence[Sequences], keys: Sequence[tf.Tensor] | None, scorers: tf.Tensor
    ) -> Memory:
        """`keys[s]` lines up with `sources[s].values`, and None makes the values their own keys."""
        lengths = tf.reshape(tf.stack([source.lengths for source in sources], 1), [-1])  # [slots]
        place = tf.where(tf.range(0, tf.reduce_max(lengths), BLOCK) < lengths[:, None])
        slot, block = tf.unstack(tf.cast(place, tf.int32), axis=1)
        time = (block * BLOCK)[:, None] + tf.range(BLOCK)  # [blocks, BLOCK]
        length = tf.gather(lengths, slot)[:, None]

        # One index into the sources' values, as if they stood in one table.
        indices, offset = [], 0
        width = tf.reduce_max([tf.shape(source.index)[1] for source in sources])
        for source in sources:
            padding = [[0, 0], [0, width - tf.shape(source.index)[1]]]
            indices.append(tf.pad(source.index, padding) + offset)
            offset += tf.shape(source.values)[0]
        by_slot = tf.reshape(tf.stack(indices, 1), [-1])  # [slots * width]
        index = tf.gather(by_slot, slot[:, None] * width + tf.minimum(time, length - 1))

        values = tf.gather(tf.concat([source.values for source in sources], 0), index)
        return cls(
            values=values,
            keys=values if keys is None else tf.gather(tf.concat(keys, 0), index),
            scorer=tf.gather(scorers, slot % len(sources))[:, None],
            bias=tf.where(time < length, 0.0, MASKED)[:, None],
            slot=slot,
        )

    def first(self, blocks: tf.Tensor) -> Memory:
        return Memory(*(part[:blocks] for part in self))

    def keep_slots(self, keep: tf.Tensor) -> Memory:
        """The blocks of the slots where `keep` [slots] is true, renumbered."""
        blocks = tf.where(tf.gather(keep, self.slot))[:, 0]
        kept = Memory(*(tf.gather(part, blocks) for part in self))
        number = tf.cumsum(tf.cast(keep, tf.int32), exclusive=True)
        return kept._replace(slot=tf.gather(number, kept.slot))


# (memory, query [slots, beams, depth]) -> scores [blocks, beams, BLOCK], and a tape
Score = Callable[[Memory, tf.Tensor], tuple[tf.Tensor, tf.Tensor | None]]


class Reading(NamedTuple):
    context: tf.Tensor  # [slots, beams, depth]
    weights: tf.Tensor  # [blocks, beams, BLOCK]
    tape: tf.Tensor  # [blocks, any, depth]: what the scores' gradient needs.


def read(memory: Memory, query: tf.Tensor, score: Score) -> Reading:
    """Attends with `query` [slots, beams, depth]."""
    scores, tape = score(memory, query)
    scores += memory.bias

    # A softmax over all of a slot's blocks.
    peak = tf.math.segment_max(tf.reduce_max(scores, -1, keepdims=True), memory.slot)
    weights = tf.exp(scores - tf.gather(peak, memory.slot))
    weights /= _slot_total(weights, memory.slot)
    context = tf.math.segment_sum(batch_product(weights, memory.values), memory.slot)
    return Reading(context, weights, tape)


def dot_score(memory: Memory, query: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    queries = tf.gather(query, memory.slot)  # [blocks, beams, depth]
    return batch_product(queries, memory.keys, transpose_right=True), queries


def additive_score(memory: Memory, query: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """v·tanh(key + query), for one beam."""
    squashed = tf.tanh(memory.keys + tf.gather(query, memory.slot))
    return batch_product(memory.scorer, squashed, transpose_right=True), squashed


def exponential(values: tf.Tensor) -> tf.Tensor:
    """e^2x. The clip keeps it finite, and matters only far outside where tanh can learn."""
    return tf.exp(2 * tf.clip_by_value(values, -40, 40))


def quotient_score(memory: Memory, query: tf.Tensor, xla: bool = False) -> tuple[tf.Tensor, None]:
    """`additive_score` less a constant, for decoding. Its keys are already `exponential`.

    As tanh(k + q) = 1 - 2 e^-2q / (e^2k + e^-2q), a pair costs one division.
    """
    queries = tf.gather(exponential(-query), memory.slot)  # [blocks, beams, depth]
    if xla:
        return _in_chunks(_fused_quotients, memory.keys, queries, memory.scorer), None
    # A sum is slower where both of its terms are broadcast.
    keys = tf.gather(memory.keys[:, None], [0] * query.shape[1], axis=1)
    inverses = tf.math.reciprocal(keys + queries[:, :, None])
    weights = (-2 * memory.scorer * queries)[:, :, None]
    return batch_product(weights, inverses, transpose_right=True)[:, :, 0], None


@tf.function(jit_compile=True, autograph=False)
def _fused_quotients(keys: tf.Tensor, queries: tf.Tensor, scorer: tf.Tensor) -> tf.Tensor:
    weights = -2 * scorer * queries
    return tf.reduce_sum(weights[:, :, None] / (keys[:, None] + queries[:, :, None]), -1)


def _in_chunks(function: Callable[..., tf.Tensor], *parts: tf.Tensor) -> tf.Tensor:
    """A chunk of blocks has the one shape that XLA has compiled."""
    blocks = tf.shape(parts[0])[0]

    def add_chunk(number: tf.Tensor, scores: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        start, end = number * _CHUNK, (number + 1) * _CHUNK
        padding = [[0, tf.maximum(end - blocks, 0)], [0, 0], [0, 0]]
        chunk = (tf.pad(part[start:end], padding) for part in parts)
        return number + 1, scores.write(number, function(*chunk))

    chunks = (blocks + _CHUNK - 1) // _CHUNK
    scores = tf.TensorArray(tf.float32, chunks, element_shape=[_CHUNK, parts[1].shape[1], BLOCK])
    _, scores = tf.while_loop(lambda number, _: number < chunks, add_chunk, (0, scores))
    return scores.concat()[:blocks]


def read_backward(
    memory: Memory, weights: tf.Tensor, tape: tf.Tensor, d_context: tf.Tensor, additive: bool
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For one beam: the gradients of the query, of `memory.keys` and of `memory.scorer`.

    That of the values is `weights` times `d_context`, which is cheaper for all steps at once.
    """
    d_context = tf.gather(d_context, memory.slot)
    d_weights = batch_product(d_context, memory.values, transpose_right=True)
    d_scores = weights * (d_weights - _slot_total(weights * d_weights, memory.slot))
    if additive:
        d_tape = batch_product(d_scores, memory.scorer, transpose_left=True)
        d_keys = tf.raw_ops.TanhGrad(y=tape, dy=d_tape)
        d_query = batch_product(tf.ones_like(d_scores), d_keys)
        d_scorer = batch_product(d_scores, tape)
    else:
        d_keys = batch_product(d_scores, tape, transpose_left=True)
        d_query = batch_product(d_scores, memory.keys)
        d_scorer = tf.zeros_like(memory.scorer)
    return tf.math.segment_sum(d_query, memory.slot), d_keys, d_scorer


def _slot_total(per_item: tf.Tensor, slot: tf.Tensor) -> tf.Tensor:
    """[blocks, beams, 1]: the sum over the whole slot that each block is in."""
    return tf.gather(tf.math.segment_sum(tf.reduce_sum(per_item, -1, keepdims=True), slot), slot)
