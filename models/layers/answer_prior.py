"""p(answer): a language model that sees no question, history or video."""

import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.modeling.token_ids import shift_right
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack
from t2t_avsd.models.layers.tied_embedding import TiedEmbedding


class AnswerPrior(Layer):
    def __init__(self, words: int, width: int, dropout: float, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.embedding = TiedEmbedding(words, width, f"{name}_embedding", compute)
        self.lstm = LSTMStack(width, width, 1, dropout, f"{name}_lstm", compute)

    def call(self, answers: Sequences, seed: tf.Tensor | None = None) -> tf.Tensor:
        """The logits [tokens, words] of each of the answers' ids, given those before it."""
        words = answers.with_values(self.embedding(shift_right(answers).values))
        return self.embedding.logits(self.lstm(words, seed=seed)[-1].hidden.flat())
