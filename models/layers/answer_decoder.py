"""Section 3.5: an LSTM that attends over several memories (Eqs. 133 to 140)."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import Sequences, take
from t2t_avsd.models.kernels.attention import Memory, Score, dot_score, exponential, quotient_score
from t2t_avsd.models.kernels.attentive_lstm import (
    Gates,
    State,
    TeacherForcing,
    Weights,
    advance,
    attend,
    gates_of,
)
from t2t_avsd.models.kernels.schedule import Schedule
from t2t_avsd.models.layers.base import Layer, Linear, dropout, dropout_mask


class DecodingState(NamedTuple):
    """Most of a step needs no word, so it is done ahead, while the search chooses that word."""

    cells: State
    gates: tf.Tensor  # [rows, 4 * width]: the first layer's next gates, less the word's part.


class AnswerDecoder(Layer):
    """Words, states and the items of every source are all `width` wide.

    Bahdanau's score is v·tanh(W [h ⊕ m]), with W in two parts so that a memory's part is applied
    once. Luong's is h·W m.
    """

    def __init__(
        self,
        sources: Sequence[str],
        width: int,
        layers: int,
        dropout: float,
        additive: bool,
        name: str,
        compute: Compute,
    ) -> None:
        super().__init__(name, compute)
        self.sources, self.width = tuple(sources), width
        self.dropout, self.additive = dropout, additive
        self.xla = compute.kernels == "cpu"
        self.query = self.add_matrix("query", (len(sources) * width, width))
        if additive:
            self.keys = [Linear(width, width, f"{name}_{s}_keys", compute, False) for s in sources]
            self.scorers = self.add_float32("scorers", (len(sources), width), "glorot_uniform")

        # The first cell reads the last word, and each source's context.
        self.words = Linear(width, 4 * width, f"{name}_words", compute, use_bias=False)
        self.input_widths = [len(sources) * width] + [width] * (layers - 1)
        open_forget_gate = keras.initializers.Constant(np.repeat([0.0, 1.0, 0.0, 0.0], width))
        self.kernels = [
            self.add_matrix(f"kernel_{layer}", (4 * width, inputs + width))
            for layer, inputs in enumerate(self.input_widths)
        ]
        self.biases = [
            self.add_float32(f"bias_{layer}", (4 * width,), open_forget_gate)
            for layer in range(layers)
        ]

    def call(
        self,
        words: Sequences,
        sources: Mapping[str, Sequences],
        state: State,
        seed: tf.Tensor | None = None,
    ) -> Sequences:
        """The state h_n after each of an answer's `words`, which begin with the start token."""
        schedule = Schedule.of(words)
        embedded = dropout(take(words.values, schedule.items), self.dropout, seed, self.words.name)
        masks = []
        if seed is not None and self.dropout:
            for layer, inputs in enumerate(self.input_widths):
                shape = [tf.size(schedule.items), inputs]
                masks.append(dropout_mask(shape, self.dropout, seed, f"{self.name}_{layer}"))
        hidden = TeacherForcing(schedule, self.additive, masks)(
            self._weights(),
            self._memory({name: rows.select(schedule.order) for name, rows in sources.items()}),
            tf.nest.map_structure(lambda part: take(part, schedule.order), state),
            self.words(embedded),
        )
        return Sequences(hidden, schedule.positions, words.lengths)

    def remember(self, sources: Mapping[str, Sequences]) -> Memory:
        """What every decoding step attends over. Each source has a row for each turn."""
        return self._memory(sources, exponential)

    def _memory(
        self,
        sources: Mapping[str, Sequences],
        finish: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
    ) -> Memory:
        rows = [sources[name] for name in self.sources]
        if not self.additive:
            return Memory.of(rows, None, tf.zeros([len(rows), self.width]))
        keys = [finish(linear(row.values)) for linear, row in zip(self.keys, rows, strict=True)]
        return Memory.of(rows, keys, tf.convert_to_tensor(self.scorers.value))

    def keep_turns(self, memory: Memory, keep: tf.Tensor) -> Memory:
        return memory.keep_slots(tf.reshape(tf.stack([keep] * len(self.sources), 1), [-1]))

    def start(
        self, memory: Memory, cells: State, beams: int = 1, xla: bool = False
    ) -> DecodingState:
        weights = self._weights()
        context = attend(weights, memory, cells, self._score(xla), beams).context
        return DecodingState(cells, gates_of(0, weights, cells, context).values)

    def step(
        self, words: tf.Tensor, memory: Memory, before: DecodingState, beams: int
    ) -> tuple[DecodingState, dict[str, tf.Tensor]]:
        """The state after `words` [turns * beams, width], and each source's attention weights."""
        weights = self._weights()
        cells, _ = advance(weights, before.cells, Gates(before.gates + self.words(words), None))
        is_lone_turn = words.shape[0] == beams
        after = self.start(memory, cells, beams, xla=self.xla and not is_lone_turn)
        # A graph drops these unless its caller wants them.
        looked = memory.by_slot(attend(weights, memory, before.cells, self._score(), beams).weights)
        return after, {name: looked[i :: len(self.sources)] for i, name in enumerate(self.sources)}

    def _score(self, xla: bool = False) -> Score:
        return functools.partial(quotient_score, xla=xla) if self.additive else dot_score

    def _weights(self) -> Weights:
        return Weights(
            self.matrix(self.query),
            [self.matrix(kernel) for kernel in self.kernels],
            [tf.convert_to_tensor(bias.value) for bias in self.biases],
        )
