"""p(answer): a language model that sees no question, history or video."""

from typing import Any

import tensorflow as tf

from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.token_ids import shift_right
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack
from t2t_avsd.models.layers.tied_embedding import TiedEmbedding
from t2t_avsd.sequences import Sequences


class AnswerPrior(Layer):
    def __init__(self, *, words: int, width: int, dropout: float, **options: Any) -> None:
        super().__init__(**options)
        self.embedding = TiedEmbedding(words=words, width=width, name=f"{self.name}_embedding")
        self.lstm = LSTMStack(width=width, layers=1, dropout=dropout, name=f"{self.name}_lstm")

    def call(self, answers: Sequences, training: bool = False) -> tf.Tensor:
        """The logits [tokens, words] of each of the answers' ids, given those before it."""
        words = answers.with_values(self.embedding(shift_right(answers).values))
        hidden = self.lstm(words, training=training)[-1].hidden.flat()
        return self.embedding.logits(hidden, Mode.TRAINING if training else Mode.BATCH)
