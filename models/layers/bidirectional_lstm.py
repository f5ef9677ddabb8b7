"""The BiLSTM of sections 3.2 to 3.4: two one-way stacks, joined at the top."""

from typing import NamedTuple

import keras
import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.kernels.attentive_lstm import State
from t2t_avsd.models.kernels.recurrence import Recurrence, run_lstm
from t2t_avsd.models.layers.base import Layer, dropout


class Encoding(NamedTuple):
    tokens: Sequences  # Laid end to end, each [width].
    state: State  # Both directions' last states, for each layer.

    @property
    def sentence(self) -> tf.Tensor:
        """[rows, width]"""
        return self.state.hidden[-1]


class LSTMStack(Layer):
    """One direction's layers, with dropout on each one's inputs."""

    def __init__(
        self, inputs: int, units: int, layers: int, dropout: float, name: str, compute: Compute
    ) -> None:
        # Under a mixed policy, Keras would cast every weight of an outermost layer's LSTMs.
        super().__init__(name, compute._replace(policy="float32"))
        self.product_dtype = keras.DTypePolicy(compute.policy).compute_dtype
        self.dropout = dropout
        self.kernels = compute.kernels
        self.lstms = []
        for layer in range(layers):
            lstm = keras.layers.LSTM(
                units,
                recurrent_initializer="glorot_uniform",
                return_sequences=True,
                return_state=True,
                dtype="float32",
                name=f"{name}_{layer}",
            )
            lstm.build((None, None, units if layer else inputs))
            self.lstms.append(lstm)

    def call(self, inputs: Sequences, seed: tf.Tensor | None = None) -> list[Recurrence]:
        """Each layer's result, lowest first."""
        results = []
        dtype = tf.as_dtype(self.product_dtype)
        for lstm in self.lstms:
            inputs = inputs.with_values(dropout(inputs.values, self.dropout, seed, lstm.name))
            results.append(run_lstm(lstm, inputs, self.kernels, dtype))
            inputs = results[-1].hidden
        return results


class BidirectionalLSTM(Layer):
    """Each direction is half of `width`."""

    def __init__(
        self, inputs: int, width: int, layers: int, dropout: float, name: str, compute: Compute
    ) -> None:
        super().__init__(name, compute)
        self.forward = LSTMStack(inputs, width // 2, layers, dropout, f"{name}_forward", compute)
        self.backward = LSTMStack(inputs, width // 2, layers, dropout, f"{name}_backward", compute)

    def call(self, inputs: Sequences, seed: tf.Tensor | None = None) -> Encoding:
        forward = self.forward(inputs, seed=seed)
        backward = self.backward(inputs.reversed(), seed=seed)
        layers = list(zip(forward, backward, strict=True))
        state = State(
            hidden=[tf.concat([f.hidden.last(), b.hidden.last()], 1) for f, b in layers],
            cell=[tf.concat([f.last_cell, b.last_cell], 1) for f, b in layers],
        )
        return Encoding(join_directions(forward[-1].hidden, backward[-1].hidden), state)


def join_directions(forward: Sequences, backward: Sequences) -> Sequences:
    """Each token's two states side by side. `backward` is in the order that it was read."""
    joined = tf.concat([forward.flat(), backward.reversed().flat()], 1)
    return Sequences.from_flat(joined, forward.lengths)
