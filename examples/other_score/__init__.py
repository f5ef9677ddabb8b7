"""The paper's model, whose decoder attends by a scaled dot product."""

import keras
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.models.layers.scores import Score
from t2t_avsd.models.question_guided import QuestionGuided


class ScaledDot(Score):
    def __init__(self, width, sources):
        super().__init__()
        self.width = width
        self.queries = [keras.layers.Dense(width) for _ in sources]

    def call(self, state, keys, source):
        """[turns, beams, width] and [turns, time, width] to [turns, beams, time]."""
        return tf.matmul(self.queries[source](state), keys, transpose_b=True) / self.width**0.5


@registry.register_model
class OtherScore(QuestionGuided):
    def make_layers(self, hparams):
        super().make_layers(hparams)
        self.decoder.score = ScaledDot(hparams.hidden_size, self.decoder.sources)
