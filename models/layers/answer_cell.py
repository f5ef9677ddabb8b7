"""The decoder's LSTM (Eq. 140), as a Keras cell."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear, dropout_layer


class AnswerCell(Layer):
    """Its states are each layer's h and c in turn. The gates are in Keras's order."""

    def __init__(self, *, width: int, layers: int, dropout: float, **options: Any) -> None:
        super().__init__(**options)
        self.width, self.state_size = width, [width, width] * layers
        self.word_gates = Linear(4 * width, use_bias=False, name=f"{self.name}_words")
        self.dropout = dropout_layer(dropout)

    def build(self, input_shape: tuple) -> None:
        width, self.matrices, self.biases = self.width, [], []
        open_forget_gate = keras.initializers.Constant(np.repeat([0.0, 1.0, 0.0, 0.0], width))
        for n in range(len(self.state_size) // 2):
            reads = 2 * width if n else input_shape[-1]
            self.matrices.append(self.add_matrix(f"kernel_{n}", (4 * width, reads)))
            self.biases.append(self.add_weight((4 * width,), open_forget_gate, name=f"bias_{n}"))

    def call(
        self, inputs: tf.Tensor, states: list, training: bool = False
    ) -> tuple[tf.Tensor, list]:
        """`inputs` are the last word, [rows, width], and beside it each source's context."""
        word, below, after = inputs[:, : self.width], inputs[:, self.width :], []
        for n, (h, c) in enumerate(zip(states[::2], states[1::2], strict=True)):
            if n:
                below = self.dropout(below, training=training)
            gates = self.multiply(tf.concat([below, h], 1), self.matrices[n], transpose=True)
            gates += self.biases[n].value + (0.0 if n else self.word_gates(word))
            write, keep, candidate, show = tf.split(gates, 4, 1)
            c = tf.sigmoid(keep) * c + tf.sigmoid(write) * tf.tanh(candidate)
            below = tf.sigmoid(show) * tf.tanh(c)
            after += [below, c]
        return below, after
