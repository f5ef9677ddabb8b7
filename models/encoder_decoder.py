"""What every built-in model shares: tied embeddings, and the attentive decoder that answers."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import tensorflow as tf

from t2t_avsd.data.batching import Batch, Turns
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Encoded, Model, Step, Video
from t2t_avsd.modeling.token_ids import history_tokens, shift_right
from t2t_avsd.models.cross_entropy import cross_entropy
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.encoders import HistoryEncoder
from t2t_avsd.models.layers.tied_embedding import TiedEmbedding
from t2t_avsd.sequences import Sequences


class Size(TypedDict):
    """The keywords that every recurrent layer takes."""

    width: int
    layers: int
    dropout: float


class Sources(NamedTuple):
    """What the encoders hand to the decoder."""

    memories: dict[str, Sequences]  # By name, each with a row for each turn.
    state: list[tf.Tensor]  # The decoder's first: each layer's h and c in turn, [turns, width].
    attention: dict[str, tf.Tensor]  # As in `Encoded`.
    copyable: Any = ()  # For a model that copies words: tensors with a row for each turn.


class EncoderDecoder(Model):
    """A subclass makes its encoders and a `decoder`, and writes `encode_video` and `_encode`."""

    decoder: AnswerDecoder
    word_layers: Sequence[str] = ("embedding",)

    def make_layers(self, hparams: Any) -> None:
        words, width = self.vocabulary.size, hparams.hidden_size
        self.embedding = TiedEmbedding(words=words, width=width, name="embedding")

    @property
    def size(self) -> Size:
        hparams = self.hparams
        return Size(width=hparams.hidden_size, layers=hparams.num_layers, dropout=hparams.dropout)

    @abc.abstractmethod
    def _encode(self, video: Mapping[str, Video], turns: Turns, training: bool) -> Sources: ...

    def encode_turns(self, video: Mapping[str, Video], turns: Turns) -> Encoded:
        sources = self._encode(video, turns, training=False)
        memory, state = self.decoder.fastest().start(sources.memories, sources.state)
        extra_words = sources.copyable.extra_words if sources.copyable else None
        return Encoded((memory, sources.copyable), state, sources.attention, extra_words)

    def step(self, memory: Any, state: Any, previous: tf.Tensor, mode: Mode) -> Step:
        (attended, copyable), ids = memory, tf.reshape(previous, [-1])
        if copyable:  # A copied word may be outside the vocabulary.
            ids = tf.where(ids < self.vocabulary.size, ids, self.vocabulary.unknown_id)
        decoder, beams = self.decoder.fastest(), previous.shape[1]
        hidden, state = decoder.step(self.embedding(ids), attended, state, beams, mode)
        return Step(self._log_probs(hidden, previous, copyable, mode), state)

    def keep_turns(self, memory: Any, keep: tf.Tensor) -> Any:
        copyable = tf.nest.map_structure(lambda part: tf.boolean_mask(part, keep), memory[1])
        return self.decoder.fastest().keep_turns(memory[0], keep), copyable

    def answer_losses(self, batch: Batch, mode: Mode) -> tuple[tf.Tensor, tf.Tensor]:
        sources = self._encode(self.encode_video(batch.features), batch.turns, mode.is_training)
        answers = self.vocabulary.encode(batch.answer)
        words, decoder = self._embed(shift_right(answers)), self.decoder.fastest()
        hidden = decoder(words, sources.memories, sources.state, training=mode.is_training)
        losses = self._token_losses(hidden.flat(), answers, batch, sources, mode)
        losses = tf.math.segment_sum(losses, answers.row_ids())
        if mode.is_training:
            losses += self._encoder_losses(batch, sources)
        return losses, answers.lengths

    def _log_probs(
        self, hidden: tf.Tensor, previous: tf.Tensor, copyable: Any, mode: Mode
    ) -> tf.Tensor:
        """Eq. 141: [turns * beams, width] to [turns * beams, words]."""
        return tf.nn.log_softmax(self.embedding.logits(hidden, mode))

    def _token_losses(
        self, hidden: tf.Tensor, answers: Sequences, batch: Batch, sources: Sources, mode: Mode
    ) -> tf.Tensor:
        """[tokens], from the states [tokens, width] that should predict `answers.values`."""
        logits = self.embedding.logits(hidden, mode)
        return cross_entropy(logits, answers.values, self.smoothing(mode))

    def _encoder_losses(self, batch: Batch, sources: Sources) -> tf.Tensor | float:
        """[turns]: whatever training adds to the loss on the answers."""
        return 0.0

    def _history_tokens(self, encoder: HistoryEncoder, turns: Turns, training: bool) -> Sequences:
        dialogues, lengths = history_tokens(self.vocabulary.encode, turns)
        return encoder(self._embed(dialogues), turns.dialogue, lengths, training=training)

    def _embed(self, ids: Sequences) -> Sequences:
        return ids.with_values(self.embedding(ids.values))


def at_every_token(weights: tf.Tensor, question: Sequences) -> tf.Tensor:
    """A whole question's attention [turns, time], as [turns, question tokens, time]."""
    return tf.where(question.mask()[:, :, None], weights[:, None], 0.0)
