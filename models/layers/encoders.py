"""The paper's three text encoders, each a BiLSTM."""

import tensorflow as tf

from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM, Encoding, join_directions
from t2t_avsd.sequences import Sequences


class GuideEncoder(BidirectionalLSTM):
    """Section 3.2, Eqs. 9 to 45: the question's words to x_tok and x_sen, which guide the video."""


class QuestionEncoder(BidirectionalLSTM):
    """Section 3.3, Eqs. 60 to 96: each word with its video summary, to q_tok and q_sen."""

    def call(  # type: ignore[override]
        self, words: Sequences, summaries: tf.Tensor, training: bool = False
    ) -> Encoding:
        """`summaries` [tokens, width] lines up with `words.values`."""
        return super().call(words.with_values(tf.concat([words.values, summaries], 1)), training)


class HistoryEncoder(BidirectionalLSTM):
    """Section 3.4, Eqs. 105 to 132: each turn's history to d_tok.

    A turn's history is a prefix of its dialogue, so one forward pass serves every turn. The
    backward pass starts anew at each turn, or the turn would see its own answer.
    """

    def call(  # type: ignore[override]
        self, dialogues: Sequences, dialogue: tf.Tensor, lengths: tf.Tensor, training: bool = False
    ) -> Sequences:
        """Turn t sees the first `lengths[t]` words of row `dialogue[t]` of `dialogues`."""
        forward = self.forward(dialogues, training=training)[-1].hidden.select(dialogue, lengths)
        backward = self.backward(dialogues.select(dialogue, lengths).reversed(), training=training)
        return join_directions(forward, backward[-1].hidden)
