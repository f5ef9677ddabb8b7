"""What every built-in model shares: tied embeddings, and the attentive LSTM that answers."""

import abc
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.data.batching import Batch, Turns
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.hparams.encoder_decoder import EncoderDecoderHParams
from t2t_avsd.modeling.model import Compute, Encoded, Model, Step, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.modeling.token_ids import history_tokens, shift_right
from t2t_avsd.models.kernels.attention import Memory
from t2t_avsd.models.kernels.attentive_lstm import State
from t2t_avsd.models.kernels.cross_entropy import cross_entropy
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder, DecodingState
from t2t_avsd.models.layers.encoders import HistoryEncoder
from t2t_avsd.models.layers.tied_embedding import TiedEmbedding
from t2t_avsd.text.vocabulary import Vocabulary


class Sources(NamedTuple):
    """What the encoders hand to the decoder."""

    memories: dict[str, Sequences]  # By name, each with a row for each turn.
    state: State  # The decoder's first.
    attention: dict[str, tf.Tensor]  # As in `Encoded`.


class EncoderDecoder(Model):
    """A subclass makes its encoders and a `decoder`, and writes `encode_video` and `_encode`."""

    word_weights: tuple[str, ...] = ("embedding/table", "embedding/bias")
    decoder: AnswerDecoder

    def __init__(
        self,
        hparams: EncoderDecoderHParams,
        vocabulary: Vocabulary,
        streams: Sequence[Stream],
        compute: Compute,
    ) -> None:
        super().__init__(hparams, vocabulary, streams, compute)
        self.embedding = TiedEmbedding(vocabulary.size, hparams.hidden_size, "embedding", compute)

    @abc.abstractmethod
    def _encode(
        self, video: Mapping[str, Video], turns: Turns, seed: tf.Tensor | None
    ) -> Sources: ...

    def encode_turns(self, video: Mapping[str, Video], turns: Turns) -> Encoded:
        return self._ready(self._encode(video, turns, seed=None))

    def step(self, memory: Memory, state: DecodingState, previous: tf.Tensor) -> Step:
        words = self.embedding(tf.reshape(previous, [-1]))
        state, attention = self.decoder.step(words, memory, state, beams=previous.shape[1])
        return Step(self.embedding.log_probs(state.cells.hidden[-1]), state, attention)

    def keep_turns(self, memory: Memory, keep: tf.Tensor) -> Memory:
        return self.decoder.keep_turns(memory, keep)

    def answer_losses(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        memories, state, _ = self._encode(self.encode_video(batch.features), batch.turns, seed)
        answers = self.vocabulary.encode(batch.answer)
        hidden = self.decoder(self._embed(shift_right(answers)), memories, state, seed=seed)
        losses = self._token_losses(self.embedding.logits(hidden.flat()), answers, seed)
        return tf.math.segment_sum(losses, answers.row_ids()), answers.lengths

    def _ready(self, sources: Sources) -> Encoded:
        memory = self.decoder.remember(sources.memories)
        return Encoded(memory, self.decoder.start(memory, sources.state), sources.attention)

    def _token_losses(
        self, logits: tf.Tensor, answers: Sequences, seed: tf.Tensor | None
    ) -> tf.Tensor:
        """[tokens], from `logits` [tokens, words] that line up with `answers.values`."""
        smoothing = 0.0 if seed is None else self.hparams.label_smoothing
        return cross_entropy(logits, answers.values, smoothing)

    def _history_tokens(
        self, encoder: HistoryEncoder, turns: Turns, seed: tf.Tensor | None
    ) -> Sequences:
        dialogues, lengths = history_tokens(self.vocabulary.encode, turns)
        return encoder(self._embed(dialogues), turns.dialogue, lengths, seed=seed)

    def _embed(self, ids: Sequences) -> Sequences:
        return ids.with_values(self.embedding(ids.values))


def at_every_token(weights: tf.Tensor, question: Sequences) -> tf.Tensor:
    """A whole question's attention [turns, time], as [turns, question tokens, time]."""
    return tf.where(question.mask()[:, :, None], weights[:, None], 0.0)
