"""The decoder's recurrence (Eqs. 134 to 140): one step, and whole answers with their gradient.

Automatic differentiation of the loop would add up a weight-sized gradient, and a memory-sized one,
at every step. By hand, each weight's gradient is one product over all the steps.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd.models.kernels import attention, gradients, lstm_cell
from t2t_avsd.models.kernels.attention import BLOCK, Memory, Reading, Score
from t2t_avsd.models.kernels.products import batch_product, product, sum_of_outer_products
from t2t_avsd.models.kernels.schedule import Schedule, grow

# Attention's tape grows as an answer's length times its memory's. Past this many blocks, which
# are 512 MB at a width of 256, the gradient computes each step's again, to the same bits.
_MOST_TAPED_BLOCKS = 2**15


class Weights(NamedTuple):
    """Matrices are [outputs, inputs], the faster way round for one turn's few rows.

    The word's part of the first layer's gates is not here: it needs no recurrence.
    """

    query: tf.Tensor  # [sources * width, width]
    kernels: list[tf.Tensor]  # For each layer, [4 * width, (sources * width or width) + width]
    biases: list[tf.Tensor]


class State(NamedTuple):
    hidden: list[tf.Tensor]  # For each layer, [rows, width]
    cell: list[tf.Tensor]


class Gates(NamedTuple):
    values: tf.Tensor  # [rows, 4 * width]
    inputs: tf.Tensor  # What they were computed from.


class _Tape(NamedTuple):
    """What one step leaves for its gradient."""

    before: State
    attention_weights: tf.Tensor
    attention_tape: tf.Tensor  # Empty if it is too large to keep.
    gates: list[Gates]


def attend(weights: Weights, memory: Memory, state: State, score: Score, beams: int = 1) -> Reading:
    """Eqs. 134 to 139. The context is every source's vector: [turns * beams, sources * width]."""
    width = weights.query.shape[1]
    sources = weights.query.shape[0] // width
    query = _swap(product(state.hidden[-1], weights.query, transpose=True), beams, sources, width)
    reading = attention.read(memory, tf.reshape(query, [-1, beams, width]), score)
    context = _swap(reading.context, sources, beams, width)
    return reading._replace(context=tf.reshape(context, [-1, sources * width]))


def gates_of(
    layer: int, weights: Weights, state: State, below: tf.Tensor, masks: Sequence[tf.Tensor] = ()
) -> Gates:
    """Below the first layer is the context. `masks` are each layer's dropout."""
    inputs = tf.concat([below * masks[layer] if masks else below, state.hidden[layer]], 1)
    values = product(inputs, weights.kernels[layer], transpose=True) + weights.biases[layer]
    return Gates(values, inputs)


def advance(
    weights: Weights, state: State, first_gates: Gates, masks: Sequence[tf.Tensor] = ()
) -> tuple[State, list[Gates]]:
    """Eq. 140, from the first layer's gates: the next state, and every layer's gates."""
    after, gates = State([], []), [first_gates]
    for layer, cell in enumerate(state.cell):
        if layer:
            gates.append(gates_of(layer, weights, state, after.hidden[-1], masks))
        hidden, cell = lstm_cell.forward(gates[layer].values, cell)
        after.hidden.append(hidden)
        after.cell.append(cell)
    return after, gates


def _swap(values: tf.Tensor, outer: int, inner: int, width: int) -> tf.Tensor:
    """From the order [turns, outer, inner, width] to [turns, inner, outer, width]."""
    if 1 in (outer, inner):
        return values
    order = [first * inner + second for second in range(inner) for first in range(outer)]
    return tf.gather(tf.reshape(values, [-1, outer * inner, width]), order, axis=1)  # Whole rows.


class TeacherForcing:
    """Runs the decoder over known answers. Turns are in `schedule`'s order: longest answer first.

    `word_gates` and each dropout mask have a row for every answer token, stored step by step.
    """

    def __init__(
        self, schedule: Schedule, additive: bool, dropout_masks: Sequence[tf.Tensor], training: bool
    ) -> None:
        self._schedule, self._additive, self._training = schedule, additive, training
        self._score = attention.additive_score if additive else attention.dot_score
        self._dropout_masks = dropout_masks

    def __call__(
        self, weights: Weights, memory: Memory, state: State, word_gates: tf.Tensor
    ) -> tf.Tensor:
        """The top layer's hidden state at every token, [tokens, width]."""
        self._sources = weights.query.shape[0] // weights.query.shape[1]
        # The blocks of the turns that are still running come first.
        self._blocks = tf.searchsorted(memory.slot, self._schedule.sizes * self._sources)
        self._keeps_tape = tf.reduce_sum(self._blocks) <= _MOST_TAPED_BLOCKS
        differentiable = (weights, (memory.values, memory.keys, memory.scorer), state, word_gates)

        def run(*flat: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            weights, parts, state, word_gates = tf.nest.pack_sequence_as(differentiable, flat)
            whole_memory = Memory._make((*parts, memory.bias, memory.slot))
            outputs, tapes = self._forward(weights, whole_memory, state, word_gates)

            def gradient(d_outputs: tf.Tensor) -> list[tf.Tensor]:
                return tf.nest.flatten(self._backward(weights, whole_memory, tapes, d_outputs))

            return outputs, gradient

        return gradients.custom(run, self._training)(*tf.nest.flatten(differentiable))

    def _masks_at(self, time: tf.Tensor, size: tf.Tensor) -> list[tf.Tensor]:
        return [self._schedule.at(time, size, mask) for mask in self._dropout_masks]

    def _forward(
        self, weights: Weights, memory: Memory, state: State, word_gates: tf.Tensor
    ) -> tuple[tf.Tensor, _Tape]:
        """The outputs, and a tape whose every part is a TensorArray over the steps."""

        def one_step(time: tf.Tensor, size: tf.Tensor, state: State) -> Any:
            state = tf.nest.map_structure(lambda part: part[:size], state)
            masks = self._masks_at(time, size)
            reading = attend(weights, memory.first(self._blocks[time]), state, self._score)
            values, inputs = gates_of(0, weights, state, reading.context, masks)
            first_gates = Gates(values + self._schedule.at(time, size, word_gates), inputs)
            after, gates = advance(weights, state, first_gates, masks)
            nothing = tf.zeros([0, *reading.tape.shape[1:]])
            kept = tf.cond(self._keeps_tape, lambda: reading.tape, lambda: nothing)
            return after, (after.hidden[-1], _Tape(state, reading.weights, kept, gates))

        _, (outputs, tapes) = self._schedule.scan(one_step, state)
        return outputs.concat(), tapes

    def _backward(
        self, weights: Weights, memory: Memory, tapes: _Tape, d_outputs: tf.Tensor
    ) -> tuple[Weights, tuple[tf.Tensor, ...], State, tf.Tensor]:
        width, layers = d_outputs.shape[1], len(weights.kernels)
        zeros = tf.zeros([self._schedule.sizes[0], width])
        zero_keys, zero_scorer = tf.zeros_like(memory.keys), tf.zeros_like(memory.scorer)

        def one_step(time: tf.Tensor, size: tf.Tensor, carry: Any) -> Any:
            d_state, d_keys, d_scorer = carry
            d_hidden, d_cell = tf.nest.map_structure(lambda d: grow(d, size, zeros), d_state)
            tape = tf.nest.map_structure(lambda array: array.read(time), tapes)
            masks = self._masks_at(time, size)

            d_above, d_gates = self._schedule.at(time, size, d_outputs), [None] * layers
            for layer in reversed(range(layers)):
                d_gates[layer], d_cell[layer] = lstm_cell.backward(
                    tape.gates[layer].values,
                    tape.before.cell[layer],
                    d_hidden[layer] + d_above,
                    d_cell[layer],
                )
                d_inputs = product(d_gates[layer], weights.kernels[layer])
                d_above, d_hidden[layer] = d_inputs[:, :-width], d_inputs[:, -width:]
                if masks:
                    d_above *= masks[layer]
            d_context = tf.reshape(d_above, [-1, 1, width])

            blocks = self._blocks[time]
            running = memory.first(blocks)
            with tf.control_dependencies([d_context]):  # Or the loop computes ten steps' ahead.
                attention_tape = tf.cond(
                    self._keeps_tape,
                    lambda: tape.attention_tape,
                    lambda: attend(weights, running, tape.before, self._score).tape,
                )
            d_query, d_step_keys, d_step_scorer = attention.read_backward(
                running, tape.attention_weights, attention_tape, d_context, self._additive
            )
            d_query = tf.reshape(d_query, [-1, self._sources * width])
            d_hidden[-1] += product(d_query, weights.query)
            carry = (
                State(d_hidden, d_cell),
                d_step_keys + grow(d_keys, blocks, zero_keys),
                d_step_scorer + grow(d_scorer, blocks, zero_scorer),
            )
            return carry, (d_gates, d_query, d_context)

        no_rows = State([zeros[:0]] * layers, [zeros[:0]] * layers)
        carry = (no_rows, zero_keys[:0], zero_scorer[:0])
        (d_state, d_keys, d_scorer), records = self._schedule.scan(one_step, carry, reverse=True)
        d_gates, d_query, d_context = tf.nest.map_structure(lambda array: array.concat(), records)
        d_weights = Weights(
            sum_of_outer_products(d_query, tapes.before.hidden[-1].concat(), weights.query.dtype),
            [
                sum_of_outer_products(upstream, gates.inputs.concat(), weights.query.dtype)
                for gates, upstream in zip(tapes.gates, d_gates, strict=True)
            ],
            [tf.reduce_sum(upstream, 0) for upstream in d_gates],
        )
        d_values = self._values_gradient(memory, tapes.attention_weights.concat(), d_context)
        return d_weights, (d_values, d_keys, d_scorer), d_state, d_gates[0]

    def _values_gradient(
        self, memory: Memory, attention_weights: tf.Tensor, d_context: tf.Tensor
    ) -> tf.Tensor:
        """For each block, the sum over steps of its weights times its slot's `d_context`."""
        block = tf.range(tf.size(memory.slot))[:, None]
        running = block < self._blocks  # [blocks, steps]
        weight_rows = tf.where(running, tf.cumsum(self._blocks, exclusive=True) + block, 0)
        context_rows = self._schedule.starts * self._sources + memory.slot[:, None]
        by_step = tf.gather(tf.reshape(attention_weights, [-1, BLOCK]), weight_rows)
        return batch_product(
            tf.where(running[:, :, None], by_step, 0.0),
            tf.gather(d_context[:, 0], tf.where(running, context_rows, 0)),
            transpose_left=True,
        )
