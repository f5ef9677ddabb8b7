"""GPT-2's embeddings: of pieces, which also score its outputs, and of positions."""

import tensorflow as tf

from t2t_avsd.models.layers.base import Layer


class PieceEmbedding(Layer):
    def __init__(self, *, pieces: int, positions: int, width: int) -> None:
        super().__init__(name="embedding")
        self.pieces, self.length, self.width = pieces, positions, width

    def build(self, input_shape: tuple) -> None:
        self.table = self.add_matrix("table", (self.pieces, self.width))
        self.positions = self.add_weight((self.length, self.width), name="positions")

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """[tokens] to [tokens, width]."""
        return tf.cast(tf.gather(tf.convert_to_tensor(self.table.value), ids), tf.float32)

    def at(self, positions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.positions.value, positions)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        """[rows, width] to [rows, pieces]."""
        return self.multiply(states, self.table, transpose=True)
