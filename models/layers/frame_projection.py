"""Section 3.1: a linear layer narrows the frame features."""

from typing import Any

from t2t_avsd.data.batching import Features
from t2t_avsd.modeling.model import Video
from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.sequences import Sequences


class FrameProjection(Layer):
    def __init__(self, *, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.linear = Linear(width, name=f"{self.name}_linear")

    def call(self, features: Features) -> Video:
        """[all frames, feature width] to r, [dialogues, time, width]."""
        rows = Sequences.from_flat(self.linear(features.frames), features.counts)
        return Video(rows.padded(), features.counts)
