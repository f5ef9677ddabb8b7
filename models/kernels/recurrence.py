"""One LSTM over sequences: four kernels on the same weights, those of a Keras LSTM."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from t2t_avsd.models.kernels import gradients, lstm_cell
from t2t_avsd.models.kernels.products import product, sum_of_outer_products
from t2t_avsd.models.kernels.schedule import Schedule, grow
from t2t_avsd.sequences import Sequences

FUSED_ROWS = 8  # Where the fused op and the ragged loop cost the same.
_PADDED_STEPS = [128 * 4**power for power in range(12)]  # XLA compiles for each that is met.


class Recurrence(NamedTuple):
    hidden: Sequences  # Every step's hidden state.
    last_cell: tf.Tensor  # [rows, units]


def run_lstm(
    lstm: keras.layers.LSTM, inputs: Sequences, dtype: tf.DType, training: bool, xla: bool
) -> Recurrence:
    """`keras_rnn` on a CPU, sooner. `dtype` is that of the large products."""
    if training:
        return ragged_lstm(lstm, inputs, dtype, training)
    few_rows, kernel = (1, compiled_lstm) if xla else (FUSED_ROWS, fused_lstm)
    return tf.cond(
        tf.size(inputs.lengths) <= few_rows,
        lambda: kernel(lstm, inputs),
        lambda: ragged_lstm(lstm, inputs, dtype),
    )


def keras_rnn(rnn: keras.layers.RNN, inputs: Sequences) -> Recurrence:
    """Keras's own padded loop, from a zero state over rows that are not empty."""
    rnn.supports_masking = True  # It does heed a mask, and would warn that it does not.
    hidden, *states = rnn(inputs.padded(), mask=inputs.mask())
    return Recurrence(Sequences.from_padded(hidden, inputs.lengths), states[-1])


def fused_lstm(lstm: keras.layers.LSTM, inputs: Sequences) -> Recurrence:
    """The whole padded loop as one op: for a few rows, whose time goes to launching ops."""
    kernel, recurrent_kernel, bias = (weight.value for weight in lstm.weights)
    index = tf.transpose(inputs.index)[: tf.reduce_max(inputs.lengths)]  # [time, rows]
    shape = tf.shape(index)
    zeros, no_peephole = tf.zeros([shape[1], lstm.units]), tf.zeros([lstm.units])
    result = tf.raw_ops.BlockLSTMV2(
        seq_len_max=tf.cast(shape[0], tf.int64),
        x=tf.gather(inputs.values, index),
        cs_prev=zeros,
        h_prev=zeros,
        w=tf.concat([kernel, recurrent_kernel], 0),
        wci=no_peephole,
        wcf=no_peephole,
        wco=no_peephole,
        b=bias,
    )
    positions = tf.transpose(tf.reshape(tf.range(tf.size(index)), shape))
    # TensorFlow's gradient of this op disagrees with finite differences.
    outputs = tf.raw_ops.PreventGradient(input=result.h, message="Differentiate Model.loss.")
    hidden = Sequences(tf.reshape(outputs, [-1, lstm.units]), positions, inputs.lengths)
    return Recurrence(hidden, hidden.with_values(tf.reshape(result.cs, [-1, lstm.units])).last())


def compiled_lstm(lstm: keras.layers.LSTM, inputs: Sequences) -> Recurrence:
    """One row, by a loop that XLA compiles. A step reads the recurrent kernel alone."""
    kernel, recurrent_kernel, bias = (tf.convert_to_tensor(w.value) for w in lstm.weights)
    length = inputs.lengths[0]
    projected = product(tf.gather(inputs.values, inputs.index[0, :length]), kernel)
    steps = tf.gather(_PADDED_STEPS, tf.math.count_nonzero(length > _PADDED_STEPS))
    padded = tf.pad(projected, [[0, steps - length], [0, 0]])
    hidden, last_cell = _compiled_steps(padded, length, recurrent_kernel, bias)
    return Recurrence(Sequences(hidden, tf.range(length)[None], inputs.lengths), last_cell)


@tf.function(jit_compile=True, autograph=False)
def _compiled_steps(
    projected: tf.Tensor, length: tf.Tensor, recurrent_kernel: tf.Tensor, bias: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    def step(time: tf.Tensor, hidden: tf.Tensor, cell: tf.Tensor, outputs: tf.TensorArray) -> Any:
        gates = tf.gather(projected, time) + bias + hidden @ recurrent_kernel
        hidden, cell = lstm_cell.forward(gates, cell)
        return time + 1, hidden, cell, outputs.write(time, hidden[0])

    zeros = tf.zeros([1, recurrent_kernel.shape[0]])
    outputs = tf.TensorArray(tf.float32, tf.shape(projected)[0], element_shape=zeros.shape[1:])
    *_, cell, outputs = tf.while_loop(lambda t, *_: t < length, step, (0, zeros, zeros, outputs))
    return outputs.stack(), cell


def ragged_lstm(
    lstm: keras.layers.LSTM, inputs: Sequences, dtype: tf.DType, training: bool = False
) -> Recurrence:
    """No padding, and an item that several rows share is projected once. For CPUs."""
    kernel, recurrent_kernel, bias = (tf.convert_to_tensor(w.value) for w in lstm.weights)
    projected = product(inputs.values, tf.cast(kernel, dtype)) + bias
    schedule = Schedule.of(inputs)
    in_order = Sequences(None, schedule.positions, inputs.lengths)

    def run(projected: tf.Tensor, recurrent_kernel: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
        hidden, cells, *tape = _forward(schedule, projected, recurrent_kernel, training)

        def gradient(d_hidden: tf.Tensor, d_last_cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            gates, cells_before, hidden_before = tape
            d_last_cell = tf.gather(d_last_cell, schedule.order)
            d_gates = _backward(
                schedule, recurrent_kernel, gates, cells_before, d_hidden, d_last_cell
            )
            return (
                tf.math.unsorted_segment_sum(d_gates, schedule.items, tf.shape(projected)[0]),
                tf.cast(sum_of_outer_products(hidden_before.concat(), d_gates, dtype), tf.float32),
            )

        return (hidden.concat(), in_order.with_values(cells.concat()).last()), gradient

    hidden, last_cell = gradients.custom(run, training)(projected, recurrent_kernel)
    return Recurrence(in_order.with_values(hidden), last_cell)


def _forward(
    schedule: Schedule, projected: tf.Tensor, recurrent_kernel: tf.Tensor, training: bool
) -> list[tf.TensorArray]:
    """Each step's hidden and cell states and, for a gradient, its gates and earlier states."""

    def step(time: tf.Tensor, size: tf.Tensor, state: Any) -> Any:
        hidden, cell = state[0][:size], state[1][:size]
        items = schedule.at(time, size, schedule.items)
        gates = tf.gather(projected, items) + product(hidden, recurrent_kernel)
        state = lstm_cell.forward(gates, cell)
        return state, [*state, gates, cell, hidden] if training else [*state]

    zeros = tf.zeros([tf.size(schedule.order), recurrent_kernel.shape[0]])
    return schedule.scan(step, (zeros, zeros))[1]


def _backward(
    schedule: Schedule,
    recurrent_kernel: tf.Tensor,
    gates: tf.TensorArray,
    cells_before: tf.TensorArray,
    d_outputs: tf.Tensor,
    d_last_cell: tf.Tensor,
) -> tf.Tensor:
    """The gradient of every step's gates, [sum of lengths, 4 * units]."""
    transposed = tf.transpose(recurrent_kernel)
    zeros = tf.zeros_like(d_last_cell)

    def step(time: tf.Tensor, size: tf.Tensor, d_state: Any) -> Any:
        d_hidden = grow(d_state[0], size, zeros) + schedule.at(time, size, d_outputs)
        d_gates, d_cell = lstm_cell.backward(
            gates.read(time), cells_before.read(time), d_hidden, grow(d_state[1], size, d_last_cell)
        )
        return (d_gates @ transposed, d_cell), d_gates

    _, d_gates = schedule.scan(step, (zeros[:0], zeros[:0]), reverse=True)
    return d_gates.concat()
