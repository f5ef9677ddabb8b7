"""Section 3.2.2: the question chooses which visual features matter (Eq. 50)."""

import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.models.layers.base import Layer, Linear


class Gate(Layer):
    def __init__(self, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.inner = Linear(width, width, f"{name}_inner", compute)
        self.outer = Linear(width, width, f"{name}_outer", compute)

    def call(self, sentence: tf.Tensor) -> tf.Tensor:
        """x_sen to g, both [turns, width]."""
        return tf.sigmoid(self.outer(tf.nn.relu(self.inner(sentence))))
