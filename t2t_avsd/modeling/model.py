"""The contract between a model and the trainer, the search and the export."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from t2t_avsd.data.batching import Batch, Features, Turns
from t2t_avsd.data.dialogue import Dialogue, Stream
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.modeling import gradients
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.text.vocabulary import Vocabulary

# "gpu" runs recurrences in Keras, and so on cuDNN. "cpu" is "portable" with some help from XLA.
Kernels = Literal["cpu", "gpu", "portable"]


class Compute(NamedTuple):
    """How a model does its arithmetic. No choice here changes its weights' names or meaning."""

    policy: str = "float32"  # A Keras dtype policy.
    kernels: Kernels = "cpu"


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
    attention: dict[str, tf.Tensor]  # Each [turns, beams, items of the memory of that name]


class Model(keras.layers.Layer, abc.ABC):
    """Answers questions about a video. The constructor makes every weight.

    Where a method takes a `seed`, it is a [2] tensor in training and None otherwise.
    """

    hparams_class: ClassVar[type[HParams]]
    vocabulary_class: ClassVar[type[Vocabulary]] = Vocabulary
    attends_to_frames = True  # If not, its "frames" attention only fills an export's signature.
    reads_caption = False
    reads_many_streams = False
    word_weights: tuple[str, ...] = ()  # The weights that have a row for each word.
    feature_weights: tuple[str, ...] = ()  # Those that suit one extractor's features.

    def __init__(
        self, hparams: Any, vocabulary: Vocabulary, streams: Sequence[Stream], compute: Compute
    ) -> None:
        """`streams` are those that `choose_streams` chose."""
        super().__init__(dtype=compute.policy, autocast=False)
        self.hparams = hparams
        self.vocabulary = vocabulary
        self.streams = list(streams)
        self.built = True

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
    def step(self, memory: Any, state: Any, previous: tf.Tensor) -> Step:
        """The next word's distribution, after the ids `previous` [turns, beams]."""

    @abc.abstractmethod
    def keep_turns(self, memory: Any, keep: tf.Tensor) -> Any:
        """The memory of the turns where `keep` [turns] is true."""

    @abc.abstractmethod
    def answer_losses(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Each answer's loss and its number of tokens, both [turns]."""

    def loss(self, batch: Batch, seed: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The loss as a sum and a count of tokens, so that batches and replicas add up exactly."""
        with gradients.attached():
            losses, lengths = self.answer_losses(batch, seed)
        return tf.reduce_sum(losses), tf.cast(tf.reduce_sum(lengths), tf.float32)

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
