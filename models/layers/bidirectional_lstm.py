"""The BiLSTM of sections 3.2 to 3.4: two one-way stacks, joined at the top."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from t2t_avsd.modeling.float32_layer import own_path
from t2t_avsd.models.kernels.recurrence import Recurrence, keras_rnn, run_lstm
from t2t_avsd.models.layers.base import Layer, dropout_layer
from t2t_avsd.sequences import Sequences


class Encoding(NamedTuple):
    tokens: Sequences  # Laid end to end, each [width].
    state: list[tf.Tensor]  # Each layer's last h and c in turn, of both directions: [rows, width].

    @property
    def sentence(self) -> tf.Tensor:
        return self.state[-2]


class StandardLSTM(keras.layers.LSTM):
    """Keras's, with the options that the kernels compute."""

    def __init__(self, units: int, name: str) -> None:
        returns = {"return_sequences": True, "return_state": True}
        super().__init__(
            units, recurrent_initializer="glorot_uniform", dtype="float32", name=name, **returns
        )


class LSTMStack(Layer):
    """One direction's layers, with dropout on each one's inputs.

    Any Keras RNN that returns its sequences and its state can be among its `lstms`.
    """

    def __init__(self, *, width: int, layers: int, dropout: float, **options: Any) -> None:
        super().__init__(**options)
        self.lstms = [StandardLSTM(width, f"{self.name}_{layer}") for layer in range(layers)]
        self.dropout = dropout_layer(dropout)

    def call(self, inputs: Sequences, training: bool = False) -> list[Recurrence]:
        """Each layer's result, lowest first."""
        results, dtype = [], tf.as_dtype(self.matrix_policy.compute_dtype)
        for lstm in self.lstms:
            inputs = inputs.with_values(self.dropout(inputs.values, training=training))
            if type(lstm) is StandardLSTM and lstm.built and self.kernels in ("cpu", "portable"):
                results.append(run_lstm(lstm, inputs, dtype, training, self.kernels == "cpu"))
            else:
                with own_path():
                    results.append(keras_rnn(lstm, inputs))
            inputs = results[-1].hidden
        return results


class BidirectionalLSTM(Layer):
    """Each direction is half of `width`."""

    def __init__(self, *, width: int, layers: int, dropout: float, **options: Any) -> None:
        super().__init__(**options)
        self.forward, self.backward = (
            LSTMStack(width=width // 2, layers=layers, dropout=dropout, name=f"{self.name}_{way}")
            for way in ("forward", "backward")
        )

    def call(self, inputs: Sequences, training: bool = False) -> Encoding:
        forward = self.forward(inputs, training=training)
        backward = self.backward(inputs.reversed(), training=training)
        state = []
        for f, b in zip(forward, backward, strict=True):
            state.append(tf.concat([f.hidden.last(), b.hidden.last()], 1))
            state.append(tf.concat([f.last_cell, b.last_cell], 1))
        return Encoding(join_directions(forward[-1].hidden, backward[-1].hidden), state)


def join_directions(forward: Sequences, backward: Sequences) -> Sequences:
    """Each token's two states side by side. `backward` is in the order that it was read."""
    joined = tf.concat([forward.flat(), backward.reversed().flat()], 1)
    return Sequences.from_flat(joined, forward.lengths)
