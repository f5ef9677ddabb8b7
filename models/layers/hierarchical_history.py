"""The hierarchical recurrent encoder (Das et al., 2017) that the fusion systems read history by."""

import tensorflow as tf

from t2t_avsd.data.batching import Turns
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack
from t2t_avsd.sequences import Sequences


class HierarchicalHistory(Layer):
    """One LSTM reads the words of each question and its answer, and another reads those pairs.

    Both run forwards, so one pass over a dialogue serves all its turns.
    """

    def __init__(self, *, width: int, layers: int, dropout: float, name: str) -> None:
        super().__init__(name=name)
        self.words = LSTMStack(width=width, layers=layers, dropout=dropout, name=f"{name}_words")
        self.pairs = LSTMStack(width=width, layers=1, dropout=dropout, name=f"{name}_pairs")

    def call(self, pairs: Sequences, turns: Turns, training: bool = False) -> tf.Tensor:
        """From the embedded rows of `pair_ids`, what each turn knows: [turns, width]."""
        vectors = self.words(pairs, training=training)[-1].hidden.last()  # One for each pair.
        dialogues, utterances = tf.unstack(tf.shape(turns.history))
        by_dialogue = Sequences.from_flat(vectors, tf.fill([dialogues], 1 + utterances // 2))
        states = self.pairs(by_dialogue, training=training)[-1].hidden
        return states.select(turns.dialogue, 1 + turns.history_size // 2).last()
