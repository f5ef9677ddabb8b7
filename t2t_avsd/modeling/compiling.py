"""Loops that XLA compiles whole, because launching their small ops one by one would be their cost.

XLA compiles anew for each shape, in up to a second. So their inputs are padded to a few sizes.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

_IS_COMPILING = contextvars.ContextVar("tracing for XLA", default=False)
_SCALES = [4**power for power in range(12)]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """As a `tf.function` that XLA compiles. Within it, `is_compiling` is true."""

    def traced(*arguments: Any) -> Any:
        token = _IS_COMPILING.set(True)
        try:
            return function(*arguments)
        finally:
            _IS_COMPILING.reset(token)

    return tf.function(traced, jit_compile=True, autograph=False)


def is_compiling() -> bool:
    """Whether XLA will compile what is being traced. Some kernels have a form that suits it."""
    return _IS_COMPILING.get()


def stored(values: tf.Tensor) -> tf.Tensor:
    """Makes XLA store `values` in row order, where it would merge or lay them out for the worse."""
    [flat] = xla.optimization_barrier(tf.reshape(values, [-1]))
    return tf.reshape(flat, values.shape)


def frozen(weight: keras.Variable) -> tf.Tensor:
    """The weight's value as a constant of the graph. `Model.write_weights` then refuses it."""
    weight.is_frozen = True
    with tf.init_scope():
        value = weight.value.numpy()
    return tf.constant(value)


def capacities(sizes: Sequence[tf.Tensor], usual: Sequence[int]) -> list[tf.Tensor]:
    """The `usual` sizes, all quadrupled together until each holds its own of `sizes`."""
    needed = tf.reduce_max(-(-tf.stack(sizes) // usual))
    scale = tf.gather(_SCALES, tf.reduce_sum(tf.cast(needed > _SCALES, tf.int32)))
    return [scale * size for size in usual]


def pad_to(values: tf.Tensor, size: tf.Tensor | int, value: Any = 0, axis: int = 0) -> tf.Tensor:
    """Adds `value` at the end of that axis."""
    paddings = [[0, 0]] * values.shape.rank
    paddings[axis] = [0, size - tf.shape(values)[axis]]
    shape = values.shape.as_list()
    shape[axis] = size if isinstance(size, int) else None
    return tf.ensure_shape(tf.pad(values, paddings, constant_values=value), shape)
