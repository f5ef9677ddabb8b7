"""Hand-written gradients."""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def custom(function: Callable[..., tuple[Any, Callable]], training: bool) -> Callable[..., Any]:
    """`tf.custom_gradient`, for a function that is defined where it is called.

    Outside training it would only slow the trace, and leave an export with nodes that it warns of.
    """

    @tf.custom_gradient
    def attached(*arguments: tf.Tensor) -> tuple[Any, Callable]:
        outputs, gradient = function(*arguments)
        shapes = [output.shape for output in tf.nest.flatten(outputs)]
        if not tf.executing_eagerly():
            # TensorFlow keeps what it is given for good, and this holds the graph and its weights.
            tf.compat.v1.add_to_collection("hand-written gradients", gradient)
            gradient = weakref.proxy(gradient)
        return outputs, lambda *upstream: gradient(*map(_dense, upstream, shapes, strict=True))

    return attached if training else lambda *arguments: function(*arguments)[0]


def _dense(upstream: tf.Tensor | tf.IndexedSlices, shape: tf.TensorShape) -> tf.Tensor:
    return tf.ensure_shape(tf.convert_to_tensor(upstream), shape)
