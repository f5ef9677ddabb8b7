"""The decoder's recurrence (Eqs. 134 to 140): one step, and whole answers with their gradient.

Automatic differentiation of the loop would add up a weight-sized gradient, and a memory-sized one,
at every step. By hand, each weight's gradient is one product over all the steps.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd.modeling import gradients
from t2t_avsd.models.kernels import attention, lstm_cell
from t2t_avsd.models.kernels.attention import BLOCK, Memory
from t2t_avsd.models.kernels.products import batch_product, product, sum_of_outer_products
from t2t_avsd.models.kernels.schedule import Schedule, grow


class Weights(NamedTuple):
    """Matrices are [outputs, inputs], the faster way round for one turn's few rows."""

    query: tf.Tensor  # [sources * width, width]
    kernels: list[tf.Tensor]  # For each layer, [4 * width, inputs + width]
    biases: list[tf.Tensor]


class State(NamedTuple):
    hidden: list[tf.Tensor]  # For each layer, [rows, width]
    cell: list[tf.Tensor]


class _Tape(NamedTuple):
    """What one step leaves for its gradient."""

    before: State
    attention_weights: tf.Tensor
    attention_tape: tf.Tensor
    inputs: list[tf.Tensor]  # For each layer, [rows, inputs + width]
    gates: list[tf.Tensor]


def step(
    weights: Weights,
    memory: Memory,
    state: State,
    words: tf.Tensor,
    additive: bool,
    beams: int = 1,
    dropout_masks: Sequence[tf.Tensor] = (),
) -> tuple[State, _Tape]:
    """Attends with the last state, then runs the cells. `words` is [turns * beams, width]."""
    width = words.shape[1]
    sources = weights.query.shape[0] // width
    query = _swap(product(state.hidden[-1], weights.query, transpose=True), beams, sources, width)
    reading = attention.read(memory, tf.reshape(query, [-1, beams, width]), additive)
    context = _swap(reading.context, sources, beams, width)
    below = [words, tf.reshape(context, [-1, sources * width])]

    after = State([], [])
    tape = _Tape(state, reading.weights, reading.tape, [], [])
    for layer, (kernel, bias) in enumerate(zip(weights.kernels, weights.biases, strict=True)):
        if dropout_masks:
            below = [tf.concat(below, 1) * dropout_masks[layer]]
        tape.inputs.append(tf.concat([*below, state.hidden[layer]], 1))
        tape.gates.append(product(tape.inputs[-1], kernel, transpose=True) + bias)
        hidden, cell = lstm_cell.forward(tape.gates[-1], state.cell[layer])
        after.hidden.append(hidden)
        after.cell.append(cell)
        below = [hidden]
    return after, tape


def _swap(values: tf.Tensor, outer: int, inner: int, width: int) -> tf.Tensor:
    """From the order [turns, outer, inner, width] to [turns, inner, outer, width]."""
    if 1 in (outer, inner):
        return values
    return tf.transpose(tf.reshape(values, [-1, outer, inner, width]), [0, 2, 1, 3])


class TeacherForcing:
    """Runs the decoder over known answers. Turns are in `schedule`'s order: longest answer first.

    `words` and each dropout mask have a row for every answer token, stored step by step.
    """

    def __init__(
        self, schedule: Schedule, additive: bool, dropout_masks: Sequence[tf.Tensor]
    ) -> None:
        self._schedule = schedule
        self._additive = additive
        self._dropout_masks = dropout_masks

    def __call__(
        self, weights: Weights, memory: Memory, state: State, words: tf.Tensor
    ) -> tf.Tensor:
        """The top layer's hidden state at every token, [tokens, width]."""
        self._sources = weights.query.shape[0] // words.shape[1]
        # The blocks of the turns that are still running come first.
        self._blocks = tf.searchsorted(memory.slot, self._schedule.sizes * self._sources)
        differentiable = (weights, (memory.values, memory.keys, memory.scorer), state, words)

        @gradients.custom
        def run(*flat: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            weights, parts, state, words = tf.nest.pack_sequence_as(differentiable, flat)
            whole_memory = Memory._make((*parts, memory.bias, memory.slot))
            outputs, tapes = self._forward(weights, whole_memory, state, words)

            def gradient(d_outputs: tf.Tensor) -> list[tf.Tensor]:
                return tf.nest.flatten(self._backward(weights, whole_memory, tapes, d_outputs))

            return outputs, gradient

        return run(*tf.nest.flatten(differentiable))

    def _masks_at(self, time: tf.Tensor, size: tf.Tensor) -> list[tf.Tensor]:
        return [self._schedule.at(time, size, mask) for mask in self._dropout_masks]

    def _forward(
        self, weights: Weights, memory: Memory, state: State, words: tf.Tensor
    ) -> tuple[tf.Tensor, _Tape]:
        """The outputs, and a tape whose every part is a TensorArray over the steps."""

        def one_step(time: tf.Tensor, size: tf.Tensor, state: State) -> Any:
            state, tape = step(
                weights,
                memory.first(self._blocks[time]),
                tf.nest.map_structure(lambda part: part[:size], state),
                self._schedule.at(time, size, words),
                self._additive,
                dropout_masks=self._masks_at(time, size),
            )
            return state, (state.hidden[-1], tape)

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
                    tape.gates[layer],
                    tape.before.cell[layer],
                    d_hidden[layer] + d_above,
                    d_cell[layer],
                )
                d_inputs = product(d_gates[layer], weights.kernels[layer])
                d_above, d_hidden[layer] = d_inputs[:, :-width], d_inputs[:, -width:]
                if masks:
                    d_above *= masks[layer]
            d_words, d_context = d_above[:, :width], tf.reshape(d_above[:, width:], [-1, 1, width])

            blocks = self._blocks[time]
            d_query, d_step_keys, d_step_scorer = attention.read_backward(
                memory.first(blocks),
                tape.attention_weights,
                tape.attention_tape,
                d_context,
                self._additive,
            )
            d_query = tf.reshape(d_query, [-1, self._sources * width])
            d_hidden[-1] += product(d_query, weights.query)
            carry = (
                State(d_hidden, d_cell),
                d_step_keys + grow(d_keys, blocks, zero_keys),
                d_step_scorer + grow(d_scorer, blocks, zero_scorer),
            )
            return carry, (d_gates, d_query, d_context, d_words)

        no_rows = State([zeros[:0]] * layers, [zeros[:0]] * layers)
        carry = (no_rows, zero_keys[:0], zero_scorer[:0])
        (d_state, d_keys, d_scorer), records = self._schedule.scan(one_step, carry, reverse=True)
        d_gates, d_query, d_context, d_words = tf.nest.map_structure(
            lambda array: array.concat(), records
        )
        d_weights = Weights(
            sum_of_outer_products(d_query, tapes.before.hidden[-1].concat(), weights.query.dtype),
            [
                sum_of_outer_products(upstream, inputs.concat(), weights.query.dtype)
                for inputs, upstream in zip(tapes.inputs, d_gates, strict=True)
            ],
            [tf.reduce_sum(upstream, 0) for upstream in d_gates],
        )
        d_values = self._values_gradient(memory, tapes.attention_weights.concat(), d_context)
        return d_weights, (d_values, d_keys, d_scorer), d_state, d_words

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
