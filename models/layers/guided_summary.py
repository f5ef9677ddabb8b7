"""Section 3.2 as a whole: from a question's words to their gated summaries of the video."""

from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.hparams.question_guided import SummaryHParams
from t2t_avsd.modeling.model import Video
from t2t_avsd.models.layers.base import Layer, Linear
from t2t_avsd.models.layers.encoders import GuideEncoder
from t2t_avsd.models.layers.gate import Gate
from t2t_avsd.models.layers.token_summarizer import TokenSummarizer
from t2t_avsd.sequences import Padded, Sequences


class Seen(NamedTuple):
    summaries: tf.Tensor  # v_g, [tokens, width]
    # "frames" is [questions, tokens, time], and "gate" is [questions, width].
    attention: dict[str, tf.Tensor]


class GuidedSummary(Layer):
    """With `reads_history`, each word first attends over the history: section 6's co-attention."""

    def __init__(self, hparams: SummaryHParams, *, reads_history: bool = False) -> None:
        super().__init__(name="guided_summary")
        self.per_token, self.gating = hparams.token_summaries, hparams.gating
        width, layers = hparams.hidden_size, hparams.num_layers
        self.guide = GuideEncoder(width=width, layers=layers, dropout=hparams.dropout, name="guide")
        trilinear = hparams.similarity == "trilinear"
        self.summarizer = TokenSummarizer(trilinear=trilinear, name="summarizer")
        if self.gating != "none":
            self.gate = Gate(width=width, name="gate")
        if reads_history:
            self.recall = TokenSummarizer(name="recall")
            self.recalled = Linear(width, name="recalled")

    def call(
        self,
        words: Sequences,
        dialogue: tf.Tensor,
        video: Video,
        history: Padded | None = None,
        training: bool = False,
    ) -> Seen:
        """Question q is about video `dialogue[q]`, and follows the tokens in row q of `history`."""
        guide = self.guide(words, training=training)
        question = words.row_ids()  # [tokens]
        # Section 5.2.1: without TokSumm, every token asks with the whole question.
        queries = guide.tokens.values if self.per_token else tf.gather(guide.sentence, question)
        if history is not None:
            recalled = self.recall(queries, question, history, training=training).vectors
            queries += self.recalled(tf.concat([recalled, recalled * queries], 1))

        attention, gate = {}, None
        if self.gating != "none":
            attention["gate"] = self.gate(guide.sentence, training=training)
            gate = tf.gather(attention["gate"], question)
        frame_gate = gate if self.gating == "before_summary" else None
        summaries, weights = self.summarizer(
            queries, tf.gather(dialogue, question), Padded(*video), frame_gate, training=training
        )
        attention["frames"] = tf.where(
            words.mask()[:, :, None], words.with_values(weights).padded(), 0.0
        )
        return Seen(summaries if gate is None else summaries * gate, attention)
