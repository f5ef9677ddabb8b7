"""`AnswerDecoder` with its standard cell and score: the same methods and numbers, sooner."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.modeling.mode import Mode
from t2t_avsd.models.kernels.attention import Memory, dot_score, exponential, quotient_score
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
from t2t_avsd.sequences import Sequences


class Ahead(NamedTuple):
    """Most of a step needs no word, so it is done ahead, while the search chooses that word."""

    cells: State
    gates: tf.Tensor  # [rows, 4 * width]: the first layer's next gates, less the word's part.


@dataclass(frozen=True)
class FusedDecoder:
    sources: Sequence[str]
    weights: Callable[[], Weights]
    word_gates: Callable[[tf.Tensor], tf.Tensor]
    keys: Callable[[tf.Tensor, int], tf.Tensor]
    scorers: tf.Variable | None  # Bahdanau's. Without them, the score is Luong's.
    dropouts: Sequence[Callable[..., tf.Tensor]]  # For each layer's inputs.
    xla: bool

    def __call__(
        self, words: Sequences, sources: Mapping[str, Sequences], state: list, training: bool
    ) -> Sequences:
        schedule, weights = Schedule.of(words), self.weights()
        embedded = self.dropouts[0](tf.gather(words.values, schedule.items), training=training)
        tokens, width = tf.size(schedule.items), weights.query.shape[1]
        masks = [
            dropout(tf.ones([tokens, kernel.shape[1] - width]), training=True)
            for dropout, kernel in zip(self.dropouts, weights.kernels, strict=True)
            if training
        ]
        state = [tf.gather(part, schedule.order) for part in state]
        hidden = TeacherForcing(schedule, self.scorers is not None, masks, training)(
            weights,
            self._memory({name: rows.select(schedule.order) for name, rows in sources.items()}),
            State(state[::2], state[1::2]),
            self.word_gates(embedded),
        )
        return Sequences(hidden, schedule.positions, words.lengths)

    def start(self, sources: Mapping[str, Sequences], state: list) -> tuple[Memory, Ahead]:
        memory = self._memory(sources, exponential)
        return memory, self._ahead(memory, State(state[::2], state[1::2]), beams=1, xla=False)

    def step(
        self, words: tf.Tensor, memory: Memory, state: Ahead, beams: int, mode: Mode
    ) -> tuple[tf.Tensor, Ahead]:
        gates = Gates(state.gates + self.word_gates(words), None)
        cells, _ = advance(self.weights(), state.cells, gates)
        return cells.hidden[-1], self._ahead(memory, cells, beams, self.xla and mode is Mode.BATCH)

    def keep_turns(self, memory: Memory, keep: tf.Tensor) -> Memory:
        return memory.keep_slots(tf.reshape(tf.stack([keep] * len(self.sources), 1), [-1]))

    def _memory(self, sources: Mapping[str, Sequences], finish: Callable = tf.identity) -> Memory:
        rows = [sources[name] for name in self.sources]
        if self.scorers is None:
            return Memory.of(rows, None, tf.zeros([len(rows), rows[0].values.shape[1]]))
        keys = [finish(self.keys(row.values, source)) for source, row in enumerate(rows)]
        return Memory.of(rows, keys, tf.convert_to_tensor(self.scorers))

    def _ahead(self, memory: Memory, cells: State, beams: int, xla: bool) -> Ahead:
        score = dot_score if self.scorers is None else functools.partial(quotient_score, xla=xla)
        weights = self.weights()
        context = attend(weights, memory, cells, score, beams).context
        return Ahead(cells, gates_of(0, weights, cells, context).values)
