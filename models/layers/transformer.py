"""GPT-2's blocks, over tokens that are laid end to end with no padding."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear, dropout_layer

_EPSILON = 1e-5


class Heads(NamedTuple):
    """Each [tokens, heads, depth]."""

    queries: tf.Tensor
    keys: tf.Tensor
    values: tf.Tensor


class Norm(Layer):
    def build(self, input_shape: tuple) -> None:
        self.scale = self.add_weight(input_shape[1:], "ones", name="scale")
        self.bias = self.add_weight(input_shape[1:], "zeros", name="bias")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        centred = inputs - tf.reduce_mean(inputs, 1, keepdims=True)
        variance = tf.reduce_mean(centred * centred, 1, keepdims=True)
        return centred * tf.math.rsqrt(variance + _EPSILON) * self.scale.value + self.bias.value


class Block(Layer):
    def __init__(self, *, width: int, heads: int, dropout: float, name: str) -> None:
        super().__init__(name=name)
        self.width, self.heads, self.depth = width, heads, width // heads
        self.attention_norm = Norm(name=f"{name}_attention_norm")
        self.projections = [Linear(width, name=f"{name}_{part}") for part in Heads._fields]
        self.merge = Linear(width, name=f"{name}_merge")
        self.feedforward_norm = Norm(name=f"{name}_feedforward_norm")
        self.widen = Linear(4 * width, name=f"{name}_widen")
        self.narrow = Linear(width, name=f"{name}_narrow")
        self.dropout = dropout_layer(dropout)

    def call(
        self, states: tf.Tensor, attend: Callable[[Heads], tf.Tensor], training: bool = False
    ) -> tf.Tensor:
        normal = self.attention_norm(states)
        queries, keys, values = (
            tf.reshape(linear(normal), [-1, self.heads, self.depth]) for linear in self.projections
        )
        found = attend(Heads(queries * self.depth**-0.5, keys, values))
        states += self.dropout(self.merge(tf.reshape(found, [-1, self.width])), training=training)
        thought = self.narrow(_gelu(self.widen(self.feedforward_norm(states))))
        return states + self.dropout(thought, training=training)


class Transformer(Layer):
    """Which tokens see which is up to the caller, so training and decoding share the rest."""

    def __init__(self, *, width: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__(name="block")
        self.dropout = dropout_layer(dropout)
        self.blocks = [
            Block(width=width, heads=heads, dropout=dropout, name=f"{self.name}_{number}")
            for number in range(layers)
        ]
        self.norm = Norm(name=f"{self.name}_norm")

    def call(
        self, states: tf.Tensor, attend: Callable[[int, Heads], tf.Tensor], training: bool = False
    ) -> tf.Tensor:
        """Embeddings to the top states, both [tokens, width].

        From a block's number and its heads, `attend` gives what each token's queries find.
        """
        states = self.dropout(states, training=training)
        for number, block in enumerate(self.blocks):
            states = block(states, attend=functools.partial(attend, number), training=training)
        return self.norm(states)


def _gelu(x: tf.Tensor) -> tf.Tensor:
    """GPT-2's approximation, by (1 + tanh u) / 2 = sigmoid 2u."""
    linear = 2 * math.sqrt(2 / math.pi)
    return x * tf.sigmoid((tf.square(x) * (0.044715 * linear) + linear) * x)
