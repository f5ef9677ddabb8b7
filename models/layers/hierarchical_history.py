"""The hierarchical recurrent encoder (Das et al., 2017) that the fusion systems read history by."""

import tensorflow as tf

from t2t_avsd.data.batching import Turns
from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack


class HierarchicalHistory(Layer):
    """One LSTM reads the words of each question and its answer, and another reads those pairs.

    Both run forwards, so one pass over a dialogue serves all its turns.
    """

    def __init__(
        self, width: int, layers: int, dropout: float, name: str, compute: Compute
    ) -> None:
        super().__init__(name, compute)
        self.words = LSTMStack(width, width, layers, dropout, f"{name}_words", compute)
        self.pairs = LSTMStack(width, width, 1, dropout, f"{name}_pairs", compute)

    def call(self, pairs: Sequences, turns: Turns, seed: tf.Tensor | None = None) -> tf.Tensor:
        """From the embedded rows of `pair_ids`, what each turn knows: [turns, width]."""
        vectors = self.words(pairs, seed=seed)[-1].hidden.last()  # [dialogues * pairs, width]
        dialogues, utterances = tf.unstack(tf.shape(turns.history))
        by_dialogue = Sequences.from_flat(vectors, tf.fill([dialogues], 1 + utterances // 2))
        states = self.pairs(by_dialogue, seed=seed)[-1].hidden
        return states.select(turns.dialogue, 1 + turns.history_size // 2).last()
