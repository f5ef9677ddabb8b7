"""The DSTC7 baseline, and the systems that change how it attends and fuses.

Each makes a few vectors of the question, the history and the video. The decoder starts from zeros
and reads those same vectors at every step.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Batch, Features, Turns
from t2t_avsd.hparams.baselines import (
    AttentionalFusionHParams,
    ModifiedAttentionalFusionHParams,
    NaiveFusionHParams,
)
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Video
from t2t_avsd.modeling.token_ids import pair_ids
from t2t_avsd.models.cross_entropy import cross_entropy
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources, at_every_token
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.answer_prior import AnswerPrior
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.models.layers.guided_attention import AdditiveAttention, GuidedAttention
from t2t_avsd.models.layers.hierarchical_history import HierarchicalHistory
from t2t_avsd.models.layers.stream_fusion import AttentiveFusion, StreamFusion
from t2t_avsd.sequences import Padded, Sequences

Vectors = dict[str, tf.Tensor]  # By name, each [turns, width].


class Fusion(EncoderDecoder):
    """Attends over each stream's frames, and then fuses the streams."""

    reads_many_streams = True
    attention_class: ClassVar[type[GuidedAttention]] = AdditiveAttention
    fusion_class: ClassVar[type[StreamFusion]] = StreamFusion
    guides: ClassVar[tuple[str, ...]] = ("question",)  # The vectors that are attention's query.
    feature_layers = ("projections",)

    def make_layers(self, hparams: Any) -> None:
        super().make_layers(hparams)
        self.question = LSTMStack(**self.size, name="question")
        sources = self._question_names()
        if hparams.use_history:
            self.history = HierarchicalHistory(**self.size, name="history")
            sources.append("history")
        width, numbers = hparams.hidden_size, range(len(self.streams))
        self.projections = [FrameProjection(width=width, name=f"stream_{k}") for k in numbers]
        self.attentions = [self.attention_class(width=width, name=f"time_{k}") for k in numbers]
        self.fusion = self.fusion_class(streams=len(self.streams), width=width, name="fusion")
        # Each source has one item, so no score matters, and the cheaper one will do.
        self.decoder = AnswerDecoder(**self.size, sources=[*sources, "video"], score="luong")

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        videos = {}
        for stream, projection in zip(self.streams, self.projections, strict=True):
            frames, counts = projection(features[stream.name])
            videos[stream.name] = Video(tf.tanh(frames), counts)
        return videos

    def _encode(self, video: Mapping[str, Video], turns: Turns, training: bool) -> Sources:
        words = self._embed(self.vocabulary.encode(turns.question))
        states = self.question(words, training=training)[-1].hidden
        vectors = self._question_vectors(states, turns, training)
        if self.hparams.use_history:
            pairs = self._embed(pair_ids(self.vocabulary, turns))
            vectors["history"] = self.history(pairs, turns, training=training)

        query = tf.concat([vectors[name] for name in self.guides if name in vectors], 1)
        videos = [video[stream.name] for stream in self.streams]
        summaries = [
            attention(query, turns.dialogue, Padded(*stream), training=training)
            for attention, stream in zip(self.attentions, videos, strict=True)
        ]
        present = tf.gather(tf.stack([stream.counts > 0 for stream in videos], 1), turns.dialogue)
        vectors["video"] = self.fusion([summary.vectors for summary in summaries], present, query)

        ones = tf.ones_like(turns.dialogue)
        return Sources(
            {name: Sequences.from_flat(vector, ones) for name, vector in vectors.items()},
            [tf.zeros_like(vectors["video"])] * 2 * self.hparams.num_layers,
            {"frames": at_every_token(summaries[0].weights, words)},
        )

    def _question_names(self) -> list[str]:
        """The keys of `_question_vectors`."""
        return ["question"]

    def _question_vectors(self, states: Sequences, turns: Turns, training: bool) -> Vectors:
        """From the question LSTM's state at each token."""
        return {"question": states.last()}


@registry.register_model
class NaiveFusion(Fusion):
    """Attention over time, then a sum of the streams (Alamri et al., 2019)."""

    hparams_class = NaiveFusionHParams


@registry.register_model
class AttentionalFusion(Fusion):
    """Attention over time, then over the streams (Hori et al., 2018)."""

    hparams_class = AttentionalFusionHParams
    fusion_class = AttentiveFusion


@registry.register_model
class ModifiedAttentionalFusion(Fusion):
    """Attentional Fusion that the history guides too, with optional MMI (Zhuang et al., 2019)."""

    hparams_class = ModifiedAttentionalFusionHParams
    fusion_class = AttentiveFusion
    guides = ("question", "history")
    word_layers = ("embedding", "prior.embedding")

    def make_layers(self, hparams: ModifiedAttentionalFusionHParams) -> None:
        super().make_layers(hparams)
        words, width = self.vocabulary.size, hparams.hidden_size
        self.prior = AnswerPrior(words=words, width=width, dropout=hparams.dropout, name="prior")

    def _token_losses(
        self, hidden: tf.Tensor, answers: Sequences, batch: Batch, sources: Sources, mode: Mode
    ) -> tf.Tensor:
        """MMI: in training, a word competes by its score times its prior to the power λ.

        So the decoder alone learns p(word | context) / p(word)^λ, and the search needs no prior.
        """
        if not (mode.is_training and self.hparams.mmi_weight):
            return super()._token_losses(hidden, answers, batch, sources, mode)
        prior = self.prior(answers, training=True)
        logits = self.embedding.logits(hidden, mode) + self.hparams.mmi_weight * tf.stop_gradient(
            prior
        )
        own, of_prior = (
            cross_entropy(x, answers.values, self.smoothing(mode)) for x in (logits, prior)
        )
        # The last term is 0: the prior learns, and stays out of the loss that is reported.
        return own + (of_prior - tf.stop_gradient(of_prior))
