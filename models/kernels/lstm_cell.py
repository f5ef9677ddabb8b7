"""One LSTM step after its matrix products, and its gradient. Gates are in Keras's order."""

import tensorflow as tf


def _activate(gates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    units = gates.shape[1] // 4
    # Slices copy whole rows at a time. tf.split is over ten times slower here.
    write, keep, candidate, show = (gates[:, i * units : (i + 1) * units] for i in range(4))
    return tf.sigmoid(write), tf.sigmoid(keep), tf.tanh(candidate), tf.sigmoid(show)


def forward(gates: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The next hidden and cell states, from gates [rows, 4 * units] and cell [rows, units]."""
    write, keep, candidate, show = _activate(gates)
    cell = keep * cell + write * candidate
    return show * tf.tanh(cell), cell


def backward(
    gates: tf.Tensor, cell: tf.Tensor, d_hidden: tf.Tensor, d_cell: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients of `forward`'s two arguments, from those of its two results."""
    write, keep, candidate, show = _activate(gates)
    squashed = tf.tanh(keep * cell + write * candidate)
    d_cell += tf.raw_ops.TanhGrad(y=squashed, dy=d_hidden * show)
    d_gates = [
        tf.raw_ops.SigmoidGrad(y=write, dy=d_cell * candidate),
        tf.raw_ops.SigmoidGrad(y=keep, dy=d_cell * cell),
        tf.raw_ops.TanhGrad(y=candidate, dy=d_cell * write),
        tf.raw_ops.SigmoidGrad(y=show, dy=d_hidden * squashed),
    ]
    return tf.concat(d_gates, 1), d_cell * keep
