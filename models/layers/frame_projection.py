"""Section 3.1: a linear layer narrows the frame features."""

import tensorflow as tf

from t2t_avsd.data.batching import Features
from t2t_avsd.modeling import gradients
from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.layers.base import Layer, Linear


class FrameProjection(Layer):
    def __init__(self, feature_width: int, width: int, name: str, compute: Compute) -> None:
        super().__init__(name, compute)
        self.linear = Linear(feature_width, width, f"{name}_linear", compute)

    def call(self, features: Features) -> Video:
        """[all frames, feature width] to r, [dialogues, time, width]."""
        return Video(self.rows(features).padded(), features.counts)

    def rows(self, features: Features) -> Sequences:
        """The same, with no padding."""
        if gradients.are_attached():
            return Sequences.from_flat(self.linear(features.frames), features.counts)
        # In answering, an op has one thread. Two can run on two cores.
        halves = tf.split(features.frames, [tf.shape(features.frames)[0] // 16 * 8, -1])
        projected = tf.concat([self.linear(half) for half in halves], 0)
        return Sequences.from_flat(projected, features.counts)
