"""The paper's model with another gate, made of Keras's own layers."""

import keras

from t2t_avsd import registry
from t2t_avsd.models.question_guided import QuestionGuided


@registry.register_model
class OtherGate(QuestionGuided):
    def make_layers(self, hparams):
        super().make_layers(hparams)
        # The question's vector to the gate, both [turns, width].
        self.summary.gate = keras.Sequential(
            [
                keras.layers.LayerNormalization(),
                keras.layers.Dropout(hparams.dropout),
                keras.layers.Dense(hparams.hidden_size, activation="sigmoid"),
            ]
        )
