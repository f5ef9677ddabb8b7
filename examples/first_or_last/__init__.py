"""A problem that needs the frames' order, a model that sees it, its hparams, and a table."""

import numpy as np
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.dialogue import Dialogue, Stream, Turn
from t2t_avsd.data.problem import Problem
from t2t_avsd.data.source import Source
from t2t_avsd.experiments.experiment import Row, Table
from t2t_avsd.models.question_guided import QuestionGuided

COLOURS = ["red", "green", "blue", "white"]
SPLITS = {"train": range(400), "validation": range(400, 460)}


def frames(stream, video_id):
    return np.random.default_rng(int(video_id)).choice(4 * np.eye(len(COLOURS), dtype="float32"), 3)


def dialogue(video_id):
    first, *_, last = (COLOURS[frame.argmax()] for frame in frames(None, video_id))
    asked = {"which is first ?": f"it is {first} .", "which is last ?": f"it is {last} ."}
    return Dialogue(video_id, tuple(Turn(q, (answer,)) for q, answer in asked.items()))


@registry.register_problem
class FirstOrLast(Problem):
    """Each video is three frames of random colours."""

    def source(self, tmp_dir):
        splits = {split: [dialogue(str(n)) for n in numbers] for split, numbers in SPLITS.items()}
        return Source(splits, [Stream("colour", len(COLOURS))], frames)


@registry.register_model
class Timed(QuestionGuided):
    """The paper's model, with each frame's place in the video added to it."""

    def encode_video(self, features):
        [(name, video)] = super().encode_video(features).items()
        time = tf.range(tf.shape(video.frames)[1]) / tf.maximum(video.counts, 1)[:, None]
        waves = tf.sin(time[:, :, None] * np.linspace(-9, 9, self.hparams.hidden_size))
        return {name: video._replace(frames=video.frames + tf.cast(waves, video.frames.dtype))}


@registry.register_hparams
def timed_tiny():
    """Small enough to learn `first_or_last` in seconds."""
    tiny = registry.hparams_sets["question_guided_tiny"]()
    return tiny.replace(use_history=False, learning_rate=0.01, warmup_steps=10)


@registry.register_experiment
def order():
    """Does a model need to know when a frame comes?"""
    rows = [Row("Paper", "question_guided", "timed_tiny"), Row("Timed", "timed", "timed_tiny")]
    return Table("Frames as a set, and in order", rows, scores=["Bleu_4", "CIDEr"])
