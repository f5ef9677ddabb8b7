"""The paper's model, less its limits. With every addition off, it is `question_guided`."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Batch, Features, Turns
from t2t_avsd.data.dialogue import Dialogue
from t2t_avsd.errors import UserError
from t2t_avsd.hparams.question_guided_plus import QuestionGuidedPlusHParams
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Video
from t2t_avsd.modeling.token_ids import history_tokens, shift_right
from t2t_avsd.models.cross_entropy import cross_entropy
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources
from t2t_avsd.models.evidence_loss import evidence_losses
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.base import dropout_layer
from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM
from t2t_avsd.models.layers.encoders import HistoryEncoder, QuestionEncoder
from t2t_avsd.models.layers.guided_summary import GuidedSummary
from t2t_avsd.models.layers.pointer import Copyable, Pointer, copying_of, mix_all
from t2t_avsd.models.layers.timeline import Timeline
from t2t_avsd.sequences import Padded, Sequences


@registry.register_model
class QuestionGuidedPlus(EncoderDecoder):
    """The paper's model with time, several streams, a guide that reads the history, and copying."""

    hparams_class = QuestionGuidedPlusHParams
    reads_many_streams = True
    feature_layers = ("timeline.projections",)

    def make_layers(self, hparams: QuestionGuidedPlusHParams) -> None:
        super().make_layers(hparams)
        width = hparams.hidden_size
        self.timeline = Timeline(self.streams, width=width, encodes_time=hparams.time_encoding)
        self.guides_by_history = hparams.history_guide and hparams.use_history
        self.summary = GuidedSummary(hparams, reads_history=self.guides_by_history)
        self.question = QuestionEncoder(**self.size, name="question")
        sources = ["question"]
        self.reads_caption = hparams.use_caption
        if hparams.use_caption:
            self.caption = BidirectionalLSTM(**self.size, name="caption")
            sources.append("caption")
        if hparams.use_history:
            self.history = HistoryEncoder(**self.size, name="history")
            sources.append("history")
        self.decoder = AnswerDecoder(**self.size, sources=sources, score=hparams.attention)
        self.output_dropout = dropout_layer(hparams.output_dropout)
        if hparams.copy:
            self.pointer = Pointer(sources=sources, width=width, name="pointer")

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

    def _encode(self, video: Mapping[str, Video], turns: Turns, training: bool) -> Sources:
        memories, history = {}, None
        if self.hparams.use_caption:
            caption = self._embed(self.vocabulary.encode(turns.caption))
            memories["caption"] = self.caption(caption, training=training).tokens.select(
                turns.dialogue
            )
        if self.hparams.use_history:
            memories["history"] = self._history_tokens(self.history, turns, training)
        if self.guides_by_history:
            history = Padded.of(memories["history"].trimmed())

        words = self._embed(self.vocabulary.encode(turns.question))
        summaries, attention = self.summary(
            words, turns.dialogue, self.timeline(video), history=history, training=training
        )
        attention["frames"] = self.timeline.over_first_stream(
            attention["frames"], video[self.streams[0].name], turns.dialogue
        )
        question = self.question(words, summaries, training=training)
        memories["question"] = question.tokens
        copyable = self._copyable(memories, turns) if self.hparams.copy else ()
        return Sources(memories, question.state, attention, copyable)

    def _log_probs(
        self, hidden: tf.Tensor, previous: tf.Tensor, copyable: Any, mode: Mode
    ) -> tf.Tensor:
        if not copyable:
            return super()._log_probs(hidden, previous, copyable, mode)
        by_turn = Sequences.from_flat(hidden, tf.fill(tf.shape(previous)[:1], previous.shape[1]))
        shares = self.pointer(by_turn, previous, copyable)
        return mix_all(self.embedding.logits(hidden, mode), shares, copyable)

    def _token_losses(
        self, hidden: tf.Tensor, answers: Sequences, batch: Batch, sources: Sources, mode: Mode
    ) -> tf.Tensor:
        hidden = self.output_dropout(hidden, training=mode.is_training)
        if not (text := sources.copyable):
            return super()._token_losses(hidden, answers, batch, sources, mode)
        tokens = self.vocabulary.split(batch.answer).values
        ids = answers.with_values(text.ids_of(tokens, answers.row_ids(), self.vocabulary))
        previous = shift_right(ids).padded()
        shares = self.pointer(ids.with_values(hidden), previous, text, training=mode.is_training)
        copying = copying_of(ids, self.vocabulary.size, shares, text)
        logits = self.embedding.logits(hidden, mode)
        return cross_entropy(logits, answers.values, self.smoothing(mode), copying)

    def _encoder_losses(self, batch: Batch, sources: Sources) -> tf.Tensor | float:
        main, weight = self.streams[0], self.hparams.evidence_weight
        if not (weight and main.rate):
            return 0.0
        counts = tf.gather(batch.features[main.name].counts, batch.turns.dialogue)
        return weight * evidence_losses(
            sources.attention["frames"], counts, batch.evidence, main.rate
        )

    def _copyable(self, memories: Mapping[str, Sequences], turns: Turns) -> Copyable:
        dialogues, seen = history_tokens(self.vocabulary.split, turns)
        tokens = {
            "question": self.vocabulary.split(turns.question),
            "caption": self.vocabulary.split(turns.caption).select(turns.dialogue),
            "history": dialogues.select(turns.dialogue, seen),
        }
        names = self.decoder.sources
        return Copyable.of(
            [memories[name].trimmed().padded() for name in names],
            [tokens[name].trimmed() for name in names],
            self.vocabulary,
        )
