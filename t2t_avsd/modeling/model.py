"""The contract between a model and the trainer, the search and the export."""

import abc
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from t2t_avsd.data.batching import Batch, Features, Turns, collate, is_trained
from t2t_avsd.data.dialogue import Dialogue, Example, Stream, Turn
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.modeling.float32_layer import Compute, Float32Layer, making_layers
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.text.vocabulary import Vocabulary


class Video(NamedTuple):
    """One stream of a batch's videos, encoded as far as it can be without a question."""

    frames: tf.Tensor  # [dialogues, time, depth], padded with any finite values.
    counts: tf.Tensor  # [dialogues]


class Encoded(NamedTuple):
    """Turns, ready to be answered."""

    memory: Any  # Tensors that decoding reads and never changes. A turn's beams share them.
    state: Any  # Tensors of shape [turns, ...], which the search copies and reorders.
    attention: dict[str, tf.Tensor]  # "frames" is [turns, question tokens, time].
    # [turns, n]: words from outside the vocabulary, whose ids follow its last. A step scores them.
    extra_words: tf.Tensor | None = None


class Step(NamedTuple):
    log_probs: tf.Tensor  # [turns * beams, vocabulary]
    state: Any  # Tensors of shape [turns * beams, ...]


class _BuiltWhenMade(abc.ABCMeta):
    """Only here is a subclass's constructor known to have finished replacing layers."""

    def __call__(cls, hparams: Any, vocabulary: Any, streams: Any, compute: Compute) -> Any:
        with making_layers(compute):
            model = super().__call__(hparams, vocabulary, streams, compute)
            model.build_weights()
        return model


class Model(Float32Layer, metaclass=_BuiltWhenMade):
    """Answers questions about a video. Once it is made, it has every weight."""

    hparams_class: ClassVar[type[HParams]]
    vocabulary_class: ClassVar[type[Vocabulary]] = Vocabulary
    attends_to_frames = True  # If not, its "frames" attention only fills an export's signature.
    reads_caption = False
    reads_many_streams = False
    word_layers: Sequence[str] = ()  # The attributes whose weights have a row for each word.
    feature_layers: Sequence[str] = ()  # Those that suit one extractor's features.

    def __init__(
        self, hparams: Any, vocabulary: Vocabulary, streams: Sequence[Stream], compute: Compute
    ) -> None:
        """`streams` are those that `choose_streams` chose. Every new layer follows `compute`."""
        super().__init__()
        self.hparams = hparams
        self.vocabulary = vocabulary
        self.streams = list(streams)
        self.make_layers(hparams)

    def make_layers(self, hparams: Any) -> None:
        """A subclass extends this, and may put its own layers in place of its parent's."""

    def paths_in(self, layers: Iterable[str]) -> list[str]:
        """The names of the weights in those attributes, such as `word_layers`."""
        held = keras.tree.flatten([operator.attrgetter(name)(self) for name in layers])
        return [weight.path for part in held for weight in getattr(part, "weights", [part])]

    def build_weights(self) -> None:
        """Layers make their weights when first called, so this takes the loss of two turns."""
        frames = {stream.name: np.zeros((2, stream.width), np.float32) for stream in self.streams}
        example = Example(Dialogue("", (Turn("", ("",)),) * 2), frames)
        self(collate([example], is_trained), mode=Mode.TRAINING, training=True)

    @classmethod
    def choose_streams(cls, hparams: Any, available: Mapping[str, Stream]) -> list[Stream]:
        """Those that `stream=i3d_rgb+vggish` names, or else as many as the model can read."""
        names = [hparams.stream or next(iter(available), "")]
        if cls.reads_many_streams and available:
            names = hparams.stream.split("+") if hparams.stream else list(available)
        names = list(dict.fromkeys(map(str.strip, names)))
        for name in names:
            if name not in available:
                raise unknown_name("feature stream", name, available)
        return [available[name] for name in names]

    @classmethod
    def new_vocabulary(cls, hparams: Any, word_counts: Mapping[str, int]) -> Vocabulary:
        """For a new run, from the words of its training split."""
        return Vocabulary.from_counts(word_counts, hparams.min_word_count, hparams.max_vocab_size)

    def check(self, dialogues: Iterable[Dialogue], for_training: bool = False) -> None:
        """Refuses by name, before any work is done, dialogues that the model cannot take."""

    def initialize(self) -> None:
        """Sets any weights that start from a file. Only a new run calls it, and only once."""

    @abc.abstractmethod
    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        """The work on a video that every question about it shares."""

    @abc.abstractmethod
    def encode_turns(self, video: Mapping[str, Video], turns: Turns) -> Encoded: ...

    @abc.abstractmethod
    def step(self, memory: Any, state: Any, previous: tf.Tensor, mode: Mode) -> Step:
        """The next word's distribution, after the ids `previous` [turns, beams]."""

    @abc.abstractmethod
    def keep_turns(self, memory: Any, keep: tf.Tensor) -> Any:
        """The memory of the turns where `keep` [turns] is true."""

    @abc.abstractmethod
    def answer_losses(self, batch: Batch, mode: Mode) -> tuple[tf.Tensor, tf.Tensor]:
        """Each answer's loss and its number of tokens, both [turns]."""

    def call(self, batch: Batch, mode: Mode) -> tuple[tf.Tensor, tf.Tensor]:
        """`answer_losses`, as a call from which Keras hands `training` down to every layer."""
        return self.answer_losses(batch, mode)

    def loss(self, batch: Batch, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The training loss as a sum and a count of tokens, so that batches add up exactly.

        Every layer's random draws depend on `seed` [2] alone.
        """
        weights = set(map(id, self.weights))
        generators = [variable for variable in self.variables if id(variable) not in weights]
        seeds = tf.random.stateless_uniform([len(generators), 2], seed, None, None, tf.int32)
        for generator, own in zip(generators, tf.unstack(seeds), strict=True):
            generator.assign(own)
        losses, lengths = self(batch, mode=Mode.TRAINING, training=True)
        tokens = tf.cast(tf.reduce_sum(lengths), tf.float32)
        penalty = sum(tf.cast(loss, tf.float32) for loss in self.losses)  # Keras's regularisers.
        return tf.reduce_sum(losses) + penalty * tokens, tokens

    def smoothing(self, mode: Mode) -> float:
        return self.hparams.label_smoothing if mode.is_training else 0.0

    def named_weights(self) -> dict[str, keras.Variable]:
        named = {weight.path: weight for weight in self.weights}
        if len(named) < len(self.weights):
            raise ValueError(f"Two layers of {type(self).__name__} have the same name.")
        return named

    def read_weights(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.named_weights().items()}

    def write_weights(self, values: Mapping[str, np.ndarray], source: str) -> None:
        """Sets every weight, or refuses, so that none is ever left untrained."""
        weights = self.named_weights()
        wanted = {name: tuple(weight.shape) for name, weight in weights.items()}
        given = {name: value.shape for name, value in values.items()}
        for name in sorted(wanted.keys() | given.keys()):
            if wanted.get(name) != given.get(name):
                raise UserError(
                    f"{source} does not fit this model: {name} is {given.get(name, 'missing')} "
                    f"there and {wanted.get(name, 'absent')} here."
                )
        for name, weight in weights.items():
            weight.assign(tf.cast(values[name], weight.dtype))
