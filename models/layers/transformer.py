"""GPT-2's blocks, over tokens that are laid end to end with no padding."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd.modeling import gradients
from t2t_avsd.modeling.model import Compute
from t2t_avsd.models.layers.base import Layer, Linear, dropout

_EPSILON = 1e-5


class Heads(NamedTuple):
    """Each [tokens, heads, depth]."""

    queries: tf.Tensor
    keys: tf.Tensor
    values: tf.Tensor


# (the block's number, its heads) -> what each token's queries find, [tokens, heads, depth]
Attend = Callable[[int, Heads], tf.Tensor]


class Norm(Layer):
    def __init__(self, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.scale = self.add_float32("scale", (width,), "ones")
        self.bias = self.add_float32("bias", (width,))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        centred = inputs - tf.reduce_mean(inputs, 1, keepdims=True)
        variance = tf.reduce_mean(centred * centred, 1, keepdims=True)
        return centred * tf.math.rsqrt(variance + _EPSILON) * self.scale.value + self.bias.value


class Block(Layer):
    def __init__(self, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.attention_norm = Norm(width, f"{name}_attention_norm", compute)
        self.projections = [Linear(width, width, f"{name}_{n}", compute) for n in Heads._fields]
        self.merge = Linear(width, width, f"{name}_merge", compute)
        self.feedforward_norm = Norm(width, f"{name}_feedforward_norm", compute)
        self.widen = Linear(width, 4 * width, f"{name}_widen", compute)
        self.narrow = Linear(4 * width, width, f"{name}_narrow", compute)


class Transformer(Layer):
    """Which tokens see which is up to the caller, so training and decoding share the rest."""

    def __init__(
        self, width: int, layers: int, heads: int, dropout: float, name: str, compute: Compute
    ) -> None:
        super().__init__(name, compute)
        self.width, self.heads, self.depth, self.dropout = width, heads, width // heads, dropout
        self.blocks = [Block(width, f"{name}_{n}", compute) for n in range(layers)]
        self.norm = Norm(width, f"{name}_norm", compute)

    def __call__(
        self, states: tf.Tensor, attend: Attend, seed: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Embeddings to the top states, both [tokens, width]."""
        states = dropout(states, self.dropout, seed, self.name)
        for number, block in enumerate(self.blocks):
            normal = block.attention_norm(states)
            queries, keys, values = (
                tf.reshape(linear(normal), [-1, self.heads, self.depth])
                for linear in block.projections
            )
            found = attend(number, Heads(queries * self.depth**-0.5, keys, values))
            found = block.merge(tf.reshape(found, [-1, self.width]))
            states += dropout(found, self.dropout, seed, block.merge.name)
            thought = block.narrow(_gelu(block.widen(block.feedforward_norm(states))))
            states += dropout(thought, self.dropout, seed, block.narrow.name)
        return self.norm(states)


def _gelu(inputs: tf.Tensor) -> tf.Tensor:
    """GPT-2's approximation, by (1 + tanh u) / 2 = sigmoid 2u."""
    linear = 2 * math.sqrt(2 / math.pi)
    cubic = 0.044715 * linear

    @gradients.custom
    def gelu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        gate = tf.sigmoid((x * x * cubic + linear) * x)

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            slope = tf.raw_ops.SigmoidGrad(y=gate, dy=(x * x * (3 * cubic) + linear) * x)
            return (slope + gate) * upstream

        return gate * x, gradient

    return gelu(inputs)
