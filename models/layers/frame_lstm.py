"""A BiLSTM over the frames: the encoder that the paper's summariser does without (section 4.1)."""

from typing import Any

import tensorflow as tf

from t2t_avsd.modeling.model import Video
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM
from t2t_avsd.sequences import Sequences


class FrameLSTM(Layer):
    def __init__(self, *, width: int, layers: int, **options: Any) -> None:
        super().__init__(**options)
        self.lstm = BidirectionalLSTM(
            width=width, layers=layers, dropout=0, name=f"{self.name}_lstm"
        )

    def call(self, video: Video, training: bool = False) -> Video:
        frames = never_empty(Sequences.from_padded(*video))
        states = self.lstm(frames, training=training).tokens.padded()
        return Video(states[:, : tf.reduce_max(video.counts)], video.counts)


def never_empty(frames: Sequences) -> Sequences:
    """Gives a missing video one frame of zeros, since an LSTM or a softmax needs an item."""
    zero_frame, one_more = tf.shape(frames.values)[0], [[0, 0], [0, 1]]
    index = tf.where(frames.mask(), frames.index, zero_frame)
    return Sequences(
        tf.pad(frames.values, [[0, 1], [0, 0]]),
        tf.pad(index, one_more, constant_values=zero_frame),
        tf.maximum(frames.lengths, 1),
    )
