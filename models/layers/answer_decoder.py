"""Section 3.5: a recurrent cell that attends over several sources (Eqs. 133 to 140)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import keras
import tensorflow as tf

from t2t_avsd.modeling.mode import Mode
from t2t_avsd.models.kernels.fused_decoder import FusedDecoder, Weights
from t2t_avsd.models.layers.answer_cell import AnswerCell
from t2t_avsd.models.layers.base import Layer, dropout_layer
from t2t_avsd.models.layers.scores import BahdanauScore, LuongScore
from t2t_avsd.sequences import Sequences

SCORES = {"bahdanau": BahdanauScore, "luong": LuongScore}


class Memory(NamedTuple):
    """One source, padded."""

    items: tf.Tensor  # [turns, time, width]
    keys: tf.Tensor  # [turns, time, depth]: the items as the score has prepared them.
    mask: tf.Tensor  # [turns, time]


class AnswerDecoder(Layer):
    """Any `Score` can be its `score`, and any Keras cell that is `width` wide can be its `cell`."""

    def __init__(
        self,
        *,
        sources: Sequence[str],
        width: int,
        layers: int,
        dropout: float,
        score: str,
        name: str = "decoder",
    ) -> None:
        super().__init__(name=name)
        self.sources = tuple(sources)
        self.score = SCORES[score](sources=sources, width=width, name=name)
        self.cell = AnswerCell(width=width, layers=layers, dropout=dropout, name=name)
        self.dropout = dropout_layer(dropout)

    def call(
        self,
        words: Sequences,
        sources: Mapping[str, Sequences],
        state: list,
        training: bool = False,
    ) -> Sequences:
        """The state h_n after each of an answer's `words`, which begin with the start token."""
        mode = Mode.TRAINING if training else Mode.BATCH
        memories, state = self.start(sources, state)
        hidden, *_ = tf.scan(
            lambda state, word: self.step(word, memories, state, 1, mode)[1],
            tf.transpose(words.trimmed().padded(), [1, 0, 2]),  # [steps, turns, width]
            state,
        )
        return Sequences.from_padded(tf.transpose(hidden, [1, 0, 2]), words.lengths)

    def start(self, sources: Mapping[str, Sequences], state: list) -> tuple[list[Memory], list]:
        """Eq. 133, from an encoder's last h and c of each layer. A cell takes those that it needs.

        The decoder's own state is its last output, and then its cell's states.
        """
        memories = []
        for source, name in enumerate(self.sources):
            items = sources[name].trimmed()
            keys = items.with_values(self.score.prepare(items.values, source))
            memories.append(Memory(items.padded(), keys.padded(), items.mask()))
        return memories, [state[-2], *state[: len(keras.tree.flatten(self.cell.state_size))]]

    def step(
        self, words: tf.Tensor, memories: list[Memory], state: list, beams: int, mode: Mode
    ) -> tuple[tf.Tensor, list]:
        """h_n and the next state, after `words`. Each is [turns * beams, width]."""
        hidden, *cell_states = state
        by_turn = tf.reshape(hidden, [-1, beams, hidden.shape[1]])
        contexts = []
        for source, (items, keys, mask) in enumerate(memories):
            scores = self.score(by_turn, keys, source=source)  # Eqs. 134 and 137
            weights = tf.nn.softmax(tf.where(mask[:, None], scores, -1e9))  # Eqs. 135 and 138
            contexts.append(tf.reshape(weights @ items, [-1, items.shape[2]]))  # Eqs. 136 and 139
        inputs = self.dropout(tf.concat([words, *contexts], 1), training=mode.is_training)
        cell_states = keras.tree.pack_sequence_as(self.cell.state_size, cell_states)
        hidden, cell_states = self.cell(inputs, cell_states, training=mode.is_training)  # Eq. 140
        if hasattr(self.cell, "reset_dropout_mask"):  # Keras's cells keep theirs until told.
            self.cell.reset_dropout_mask()
            self.cell.reset_recurrent_dropout_mask()
        return hidden, [hidden, *keras.tree.flatten(cell_states)]

    def keep_turns(self, memories: list[Memory], keep: tf.Tensor) -> list[Memory]:
        return tf.nest.map_structure(lambda part: tf.boolean_mask(part, keep), memories)

    def fastest(self) -> Self | FusedDecoder:
        """The kernel, once a first call has built the weights and if every part is standard."""
        score, cell = self.score, self.cell
        is_standard = (
            type(self) is AnswerDecoder
            and type(score) in SCORES.values()
            and type(cell) is AnswerCell
            and type(self.dropout) is type(cell.dropout) is keras.layers.Dropout
        )
        if self.kernels == "plain" or not (is_standard and self.built):
            return self
        return FusedDecoder(
            sources=self.sources,
            weights=lambda: Weights(
                score.matrix(score.query),
                [cell.matrix(matrix) for matrix in cell.matrices],
                [tf.convert_to_tensor(bias.value) for bias in cell.biases],
            ),
            word_gates=cell.word_gates,
            keys=score.prepare,
            scorers=score.scorers.value if type(score) is BahdanauScore else None,
            dropouts=[self.dropout, *[cell.dropout] * (len(cell.matrices) - 1)],
            xla=self.kernels == "cpu",
        )
