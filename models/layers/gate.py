"""Section 3.2.2: the question chooses which visual features matter (Eq. 50)."""

from typing import Any

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer, Linear


class Gate(Layer):
    def __init__(self, *, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.inner = Linear(width, name=f"{self.name}_inner")
        self.outer = Linear(width, name=f"{self.name}_outer")

    def call(self, sentence: tf.Tensor) -> tf.Tensor:
        """x_sen to g, both [turns, width]."""
        return tf.sigmoid(self.outer(tf.nn.relu(self.inner(sentence))))
