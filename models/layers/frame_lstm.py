"""A BiLSTM over the frames: the encoder that the paper's summariser does without (section 4.1)."""

import tensorflow as tf

from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM


class FrameLSTM(Layer):
    def __init__(self, width: int, layers: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.lstm = BidirectionalLSTM(width, width, layers, 0.0, f"{name}_lstm", compute)

    def call(self, frames: Sequences) -> Video:
        """A row for each dialogue, to [dialogues, time, width]."""
        states = self.lstm(never_empty(frames)).tokens.padded()
        return Video(states[:, : tf.reduce_max(frames.lengths)], frames.lengths)


def never_empty(frames: Sequences) -> Sequences:
    """Gives a missing video one frame of zeros, since an LSTM or a softmax needs an item."""
    zero_frame, one_more = tf.shape(frames.values)[0], [[0, 0], [0, 1]]
    index = tf.where(frames.mask(), frames.index, zero_frame)
    return Sequences(
        tf.pad(frames.values, [[0, 1], [0, 0]]),
        tf.pad(index, one_more, constant_values=zero_frame),
        tf.maximum(frames.lengths, 1),
    )
