"""The three signatures of an export, as functions of a live model."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from t2t_avsd.data.batching import Features, Turns
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.sampling import Sampling
from t2t_avsd.export.description import suffixes
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Video
from t2t_avsd.modeling.refusals import checked
from t2t_avsd.sequences import Sequences

Tensors = dict[str, tf.Tensor]


class Signatures:
    """`serving_default` is `encode_video`, and then `answer`. Each is traced when first called."""

    def __init__(self, answerer: Answerer) -> None:
        self._answerer, self._model = answerer, answerer.model
        self._suffixes = suffixes(self._model.streams)
        texts, counts = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
        text = {"question": texts, "history": tf.TensorSpec([None, None], tf.string)}
        if self._model.reads_caption:
            text["caption"] = texts
        frames = {}
        for stream in self._model.streams:
            suffix = self._suffixes[stream.name]
            frames[f"frames{suffix}"] = tf.TensorSpec([None, None, stream.width])
            frames[f"frame_count{suffix}"] = counts

        encode_video = _by_name(self._encode_video, frames)
        video = encode_video.get_concrete_function().structured_outputs
        video = {name: tf.TensorSpec.from_tensor(tensor) for name, tensor in video.items()}
        self.functions = {
            "serving_default": _by_name(self._serve, text | frames),
            "encode_video": encode_video,
            "answer": _by_name(self._answer, text | video),
        }
        # `answer` for one question, with each word drawn at random. No export has it.
        sampling = Sampling(tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int64))
        self.draw = tf.function(self._write, [text | video, sampling], autograph=False)

    def _serve(self, inputs: Tensors) -> Tensors:
        def call(name: str) -> Tensors:
            function = self.functions[name]
            return function({key: inputs[key] for key in function.input_signature[0]})

        inputs = inputs | call("encode_video")
        return call("answer")

    def _encode_video(self, inputs: Tensors) -> Tensors:
        features = {}
        for name, suffix in self._suffixes.items():
            frames = inputs[f"frames{suffix}"]
            counts = _checked_counts(inputs[f"frame_count{suffix}"], frames, f"frames{suffix}")
            features[name] = Features(_without_padding(frames, counts), counts)
        outputs = {}
        for name, video in self._model.encode_video(features).items():
            outputs[f"video{self._suffixes[name]}"] = video.frames
            outputs[f"frame_count{self._suffixes[name]}"] = video.counts
        return outputs

    def _answer(self, inputs: Tensors) -> Tensors:
        return self._write(inputs, None)

    def _write(self, inputs: Tensors, sampling: Sampling | None) -> Tensors:
        history = inputs["history"]
        rows = tf.size(inputs["question"])
        same_rows = tf.reduce_all([tf.shape(tensor)[0] == rows for tensor in inputs.values()])
        message = "Every input needs one row for each question, and there must be a question."
        question = checked(inputs["question"], same_rows & (rows > 0), message)

        # The history runs to its last utterance. A question there was followed by an empty answer.
        history = tf.pad(history, [[0, 0], [0, tf.shape(history)[1] % 2]], constant_values="")
        ends = tf.where(history == "", 0, tf.range(tf.shape(history)[1]) // 2 * 2 + 2)
        history_size = tf.maximum(tf.reduce_max(ends, 1), 0)
        caption = inputs.get("caption", tf.fill([rows], ""))
        turns = Turns(question, tf.range(tf.size(question)), history_size, history, caption)

        video = {}
        for name, suffix in self._suffixes.items():
            frames = inputs[f"video{suffix}"]
            counts = _checked_counts(inputs[f"frame_count{suffix}"], frames, f"video{suffix}")
            video[name] = Video(frames, counts)
        answers = self._answerer.answer(
            video, turns, Mode.LONE_TURN if sampling else None, sampling
        )
        tokens = self._model.vocabulary.split(question)
        return {
            "answer": answers.text[:, 0],
            "score": answers.score[:, 0],
            "question_tokens": tf.where(tokens.mask(), tokens.padded(), ""),
            "frame_attention": answers.attention["frames"],
        }


def _by_name(
    function: Callable[[Tensors], Tensors], specs: Mapping[str, tf.TensorSpec]
) -> tf.types.experimental.PolymorphicFunction:
    """A `tf.function` of one dictionary, whose keys name a signature's inputs."""
    named = {name: tf.TensorSpec.from_spec(spec, name) for name, spec in specs.items()}
    return tf.function(function, [named], autograph=False)


def _without_padding(frames: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """[batch, time, width] to [sum of counts, width], with no copy where there is no padding."""
    rows = Sequences.from_padded(frames, counts)
    return tf.cond(tf.reduce_all(counts == tf.shape(frames)[1]), lambda: rows.values, rows.flat)


def _checked_counts(counts: tf.Tensor, frames: tf.Tensor, name: str) -> tf.Tensor:
    shape = tf.shape(frames)
    fits = tf.reduce_all((counts >= 0) & (counts <= shape[1])) & (tf.size(counts) == shape[0])
    return checked(counts, fits, f"Each row of {name} needs a frame count within its length.")
