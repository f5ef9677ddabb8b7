"""The paper's model, less its limits. With every addition off, it is `question_guided`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Batch, Features, Turns
from t2t_avsd.data.dialogue import Dialogue, Stream
from t2t_avsd.errors import UserError
from t2t_avsd.hparams.question_guided_plus import QuestionGuidedPlusHParams
from t2t_avsd.modeling.model import Compute, Encoded, Step, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.modeling.token_ids import history_tokens, shift_right
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources
from t2t_avsd.models.evidence_loss import evidence_losses
from t2t_avsd.models.kernels.attention import Memory
from t2t_avsd.models.kernels.cross_entropy import cross_entropy
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder, DecodingState
from t2t_avsd.models.layers.base import dropout
from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM
from t2t_avsd.models.layers.encoders import HistoryEncoder, QuestionEncoder
from t2t_avsd.models.layers.guided_summary import GuidedSummary
from t2t_avsd.models.layers.pointer import Copyable, Pointer, copying_of, mix_all
from t2t_avsd.models.layers.timeline import Timeline
from t2t_avsd.text.vocabulary import Vocabulary


class CopyingMemory(NamedTuple):
    attended: Memory
    text: Copyable


@registry.register_model
class QuestionGuidedPlus(EncoderDecoder):
    """The paper's model with time, several streams, a guide that reads the history, and copying."""

    hparams_class = QuestionGuidedPlusHParams
    reads_many_streams = True

    def __init__(
        self,
        hparams: QuestionGuidedPlusHParams,
        vocabulary: Vocabulary,
        streams: Sequence[Stream],
        compute: Compute,
    ) -> None:
        super().__init__(hparams, vocabulary, streams, compute)
        width = hparams.hidden_size
        size = (width, hparams.num_layers, hparams.dropout)
        self.timeline = Timeline(streams, width, hparams.time_encoding, compute)
        self.feature_weights = self.timeline.feature_weights
        self.guides_by_history = hparams.history_guide and hparams.use_history
        self.summary = GuidedSummary(width, hparams, compute, self.guides_by_history)
        self.question = QuestionEncoder(2 * width, *size, "question", compute)
        sources = ["question"]
        self.reads_caption = hparams.use_caption
        if hparams.use_caption:
            self.caption = BidirectionalLSTM(width, *size, "caption", compute)
            sources.append("caption")
        if hparams.use_history:
            self.history = HistoryEncoder(width, *size, "history", compute)
            sources.append("history")
        additive = hparams.attention == "bahdanau"
        self.decoder = AnswerDecoder(sources, *size, additive, "decoder", compute)
        if hparams.copy:
            self.pointer = Pointer(sources, width, "pointer", compute)

    def check(self, dialogues: Iterable[Dialogue], for_training: bool = False) -> None:
        main = self.streams[0]
        lacks_rate = for_training and self.hparams.evidence_weight and not main.rate
        if lacks_rate and any(turn.evidence for d in dialogues for turn in d.turns):
            raise UserError(
                f"The training turns have evidence in seconds, but nothing says how many rows of "
                f"{main.name} make one. Give t2t-avsd-datagen --extractors={main.name}=NAME, "
                "or train with evidence_weight=0."
            )

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return self.timeline.project(features)

    def _encode(self, video: Mapping[str, Video], turns: Turns, seed: tf.Tensor | None) -> Sources:
        memories, history = {}, None
        if self.hparams.use_caption:
            caption = self.caption(self._embed(self.vocabulary.encode(turns.caption)), seed=seed)
            memories["caption"] = caption.tokens.select(turns.dialogue)
        if self.hparams.use_history:
            memories["history"] = self._history_tokens(self.history, turns, seed)
        if self.guides_by_history:
            history = Video(memories["history"].trimmed().padded(), memories["history"].lengths)

        words = self._embed(self.vocabulary.encode(turns.question))
        summaries, attention = self.summary(
            words, turns.dialogue, self.timeline(video), history=history, seed=seed
        )
        attention["frames"] = self.timeline.over_first_stream(
            attention["frames"], video[self.streams[0].name], turns.dialogue
        )
        question = self.question(words, summaries, seed=seed)
        return Sources({"question": question.tokens, **memories}, question.state, attention)

    def encode_turns(self, video: Mapping[str, Video], turns: Turns) -> Encoded:
        sources = self._encode(video, turns, seed=None)
        encoded = self._ready(sources)
        if not self.hparams.copy:
            return encoded
        text = self._copyable(sources, turns)
        memory = CopyingMemory(encoded.memory, text)
        return encoded._replace(memory=memory, extra_words=text.extra_words)

    def step(self, memory: Any, state: DecodingState, previous: tf.Tensor) -> Step:
        if not self.hparams.copy:
            return super().step(memory, state, previous)
        beams = previous.shape[1]
        words = self.embedding(self._known(tf.reshape(previous, [-1])))
        state, attention = self.decoder.step(words, memory.attended, state, beams)
        hidden = state.cells.hidden[-1]
        by_turn = Sequences.from_flat(hidden, tf.fill(tf.shape(previous)[:1], beams))
        shares = self.pointer(by_turn, previous, memory.text)
        return Step(mix_all(self.embedding.logits(hidden), shares, memory.text), state, attention)

    def keep_turns(self, memory: Any, keep: tf.Tensor) -> Any:
        if not self.hparams.copy:
            return super().keep_turns(memory, keep)
        text = tf.nest.map_structure(lambda part: tf.boolean_mask(part, keep), memory.text)
        return CopyingMemory(super().keep_turns(memory.attended, keep), text)

    def answer_losses(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        sources = self._encode(self.encode_video(batch.features), batch.turns, seed)
        tokens = self.vocabulary.split(batch.answer)
        answers = tokens.with_values(self.vocabulary.look_up(tokens.values))
        words = self._embed(shift_right(answers))
        hidden = self.decoder(words, sources.memories, sources.state, seed=seed).flat()
        hidden = dropout(hidden, self.hparams.output_dropout, seed, "output")

        copying = None
        if self.hparams.copy:
            text = self._copyable(sources, batch.turns)
            ids = answers.with_values(text.ids_of(tokens.values, tokens.row_ids(), self.vocabulary))
            shares = self.pointer(answers.with_values(hidden), shift_right(ids).padded(), text)
            copying = copying_of(ids, self.vocabulary.size, shares, text)

        smoothing = 0.0 if seed is None else self.hparams.label_smoothing
        losses = cross_entropy(self.embedding.logits(hidden), answers.values, smoothing, copying)
        losses = tf.math.segment_sum(losses, answers.row_ids())

        main = self.streams[0]
        if seed is not None and self.hparams.evidence_weight and main.rate:
            counts = tf.gather(batch.features[main.name].counts, batch.turns.dialogue)
            looked = evidence_losses(sources.attention["frames"], counts, batch.evidence, main.rate)
            losses += self.hparams.evidence_weight * looked
        return losses, answers.lengths

    def _copyable(self, sources: Sources, turns: Turns) -> Copyable:
        dialogues, seen = history_tokens(self.vocabulary.split, turns)
        tokens = {
            "question": self.vocabulary.split(turns.question),
            "caption": self.vocabulary.split(turns.caption).select(turns.dialogue),
            "history": dialogues.select(turns.dialogue, seen),
        }
        names = self.decoder.sources
        return Copyable.of(
            [sources.memories[name].trimmed().padded() for name in names],
            [tokens[name].trimmed() for name in names],
            self.vocabulary,
        )

    def _known(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.where(ids < self.vocabulary.size, ids, self.vocabulary.unknown_id)
