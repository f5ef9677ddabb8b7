"""Beyond section 3.1: several streams as one row of frames, each of which knows its time."""

import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

from t2t_avsd.data.batching import Features
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.modeling.model import Video
from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.sequences import Sequences

WAVES = 16


class Timeline(Layer):
    """Every stream spans its whole video, so stretched to one length, their frames line up.

    They are then summed, and a word that finds a moment by one stream reads them all.
    """

    def __init__(self, streams: Sequence[Stream], *, width: int, encodes_time: bool) -> None:
        super().__init__(name="timeline")
        self.names = [stream.name for stream in streams]
        self.projections = [
            FrameProjection(width=width, name=f"projection_{k}" if k else "projection")
            for k in range(len(streams))
        ]
        self.time = Linear(width, use_bias=False, name="time") if encodes_time else None

    def project(self, features: Mapping[str, Features]) -> dict[str, Video]:
        pairs = zip(self.names, self.projections, strict=True)
        return {name: projection(features[name]) for name, projection in pairs}

    def call(self, video: Mapping[str, Video]) -> Video:
        """It has the first stream's frames or, in a video that lacks it, the longest one's."""
        streams = [video[name] for name in self.names]
        frames, counts = streams[0]
        if len(streams) > 1:
            longest = tf.reduce_max([stream.counts for stream in streams], 0)
            counts = tf.where(counts > 0, counts, longest)
            length = tf.maximum(tf.reduce_max(counts), tf.shape(frames)[1])
            frames = tf.add_n([stretch(stream, counts, length) for stream in streams])
        if self.time is not None:
            frames += tf.reshape(self.time(_waves(counts, tf.shape(frames)[1])), tf.shape(frames))
        return Video(frames, counts)

    def over_first_stream(self, weights: tf.Tensor, first: Video, dialogue: tf.Tensor) -> tf.Tensor:
        """Attention [turns, tokens, time], as an export gives it: none where that is missing."""
        is_present = tf.gather(first.counts > 0, dialogue)[:, None, None]
        return tf.where(is_present, weights[:, :, : tf.shape(first.frames)[1]], 0.0)


def stretch(stream: Video, counts: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """[dialogues, length, width]: `counts` frames, each the mean of those that it overlaps."""
    rows = Sequences.from_padded(*stream)
    time, own, wanted = tf.range(length), stream.counts[:, None], tf.maximum(counts, 1)[:, None]
    offset = tf.range(tf.size(counts))[:, None] * tf.shape(stream.frames)[1]
    starts = time * own // wanted
    ends = tf.where(time < counts[:, None], -(-(time + 1) * own // wanted), starts)
    overlapped = tf.ragged.range(*(tf.reshape(offset + x, [-1]) for x in (starts, ends)))
    sums = tf.math.unsorted_segment_sum(
        tf.gather(rows.values, overlapped.values), overlapped.value_rowids(), tf.size(starts)
    )
    sums = tf.reshape(sums, [tf.size(counts), length, stream.frames.shape[2]])
    return sums / tf.cast(tf.maximum(ends - starts, 1), tf.float32)[:, :, None]


def _waves(counts: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """[dialogues * length, WAVES]: cosines of the share of its video that each frame follows."""
    middles = tf.cast(tf.range(length), tf.float32) + 0.5
    shares = middles / tf.cast(tf.maximum(counts, 1), tf.float32)[:, None]
    waves = tf.range(1.0, WAVES + 1)
    # The slowest is the strongest: it alone gives the order of any two frames.
    return 8 * tf.cos(math.pi * tf.reshape(shares, [-1, 1]) * waves) / waves
