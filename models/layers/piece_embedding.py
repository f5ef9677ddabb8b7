"""GPT-2's embeddings: of pieces, which also score its outputs, and of positions."""

import tensorflow as tf

from t2t_avsd.modeling.model import Compute
from t2t_avsd.modeling.sequences import take
from t2t_avsd.models.kernels.products import product
from t2t_avsd.models.layers.base import Layer


class PieceEmbedding(Layer):
    def __init__(self, pieces: int, positions: int, width: int, compute: Compute) -> None:
        super().__init__("embedding", compute)
        self.table = self.add_matrix("table", (pieces, width))
        self.positions = self.add_float32("positions", (positions, width), "glorot_uniform")

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """[tokens] to [tokens, width]."""
        return tf.cast(take(tf.convert_to_tensor(self.table.value), ids), tf.float32)

    def at(self, positions: tf.Tensor) -> tf.Tensor:
        return take(tf.convert_to_tensor(self.positions.value), positions)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        """[rows, width] to [rows, pieces]."""
        return product(states, self.matrix(self.table), transpose=True)
