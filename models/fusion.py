"""The DSTC7 baseline, and the systems that change how it attends and fuses.

Each makes a few vectors of the question, the history and the video. The decoder starts from zeros
and reads those same vectors at every step.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Features, Turns
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.hparams.baselines import (
    AttentionalFusionHParams,
    ModifiedAttentionalFusionHParams,
    NaiveFusionHParams,
)
from t2t_avsd.hparams.encoder_decoder import EncoderDecoderHParams
from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.modeling.token_ids import pair_ids
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources, at_every_token
from t2t_avsd.models.kernels.attentive_lstm import State
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.answer_prior import AnswerPrior
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.models.layers.guided_attention import AdditiveAttention, GuidedAttention
from t2t_avsd.models.layers.hierarchical_history import HierarchicalHistory
from t2t_avsd.models.layers.stream_fusion import AttentiveFusion, LinearFusion, StreamFusion
from t2t_avsd.text.vocabulary import Vocabulary

Vectors = dict[str, tf.Tensor]  # By name, each [turns, width].


class Fusion(EncoderDecoder):
    """Attends over each stream's frames, and then fuses the streams."""

    reads_many_streams = True
    attention_class: ClassVar[type[GuidedAttention]] = AdditiveAttention
    fusion_class: ClassVar[type[StreamFusion]]
    guides: ClassVar[tuple[str, ...]] = ("question",)  # The vectors that are attention's query.

    def __init__(
        self,
        hparams: EncoderDecoderHParams,
        vocabulary: Vocabulary,
        streams: Sequence[Stream],
        compute: Compute,
    ) -> None:
        super().__init__(hparams, vocabulary, streams, compute)
        width = hparams.hidden_size
        size = (width, hparams.num_layers, hparams.dropout)
        self.question = LSTMStack(width, *size, "question", compute)
        texts = self._question_names()
        if hparams.use_history:
            self.history = HierarchicalHistory(*size, "history", compute)
            texts.append("history")

        query_width = width * sum(name in texts for name in self.guides)
        self.projections, self.attentions = [], []
        for k, stream in enumerate(streams):
            self.projections.append(FrameProjection(stream.width, width, f"stream_{k}", compute))
            self.attentions.append(self.attention_class(query_width, width, f"time_{k}", compute))
        self.feature_weights = tuple(w.path for layer in self.projections for w in layer.weights)
        self.fusion = self.fusion_class(len(streams), query_width, width, "fusion", compute)
        # Each source has one item, so no score matters, and the cheaper one will do.
        self.decoder = AnswerDecoder([*texts, "video"], *size, False, "decoder", compute)

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        videos = {}
        for stream, projection in zip(self.streams, self.projections, strict=True):
            frames, counts = projection(features[stream.name])
            videos[stream.name] = Video(tf.tanh(frames), counts)
        return videos

    def _encode(self, video: Mapping[str, Video], turns: Turns, seed: tf.Tensor | None) -> Sources:
        words = self._embed(self.vocabulary.encode(turns.question))
        vectors = self._question_vectors(self.question(words, seed=seed)[-1].hidden, turns, seed)
        if self.hparams.use_history:
            pairs = self._embed(pair_ids(self.vocabulary, turns))
            vectors["history"] = self.history(pairs, turns, seed=seed)

        query = tf.concat([vectors[name] for name in self.guides if name in vectors], 1)
        videos = [video[stream.name] for stream in self.streams]
        summaries = [
            attention(query, turns.dialogue, stream)
            for attention, stream in zip(self.attentions, videos, strict=True)
        ]
        present = tf.gather(tf.stack([stream.counts > 0 for stream in videos], 1), turns.dialogue)
        vectors["video"] = self.fusion([summary.vectors for summary in summaries], present, query)

        ones = tf.ones_like(turns.dialogue)
        zeros = [tf.zeros_like(vectors["video"])] * self.hparams.num_layers
        return Sources(
            {name: Sequences.from_flat(vector, ones) for name, vector in vectors.items()},
            State(zeros, zeros),
            {"frames": at_every_token(summaries[0].weights, words)},
        )

    def _question_names(self) -> list[str]:
        """The keys of `_question_vectors`."""
        return ["question"]

    def _question_vectors(self, states: Sequences, turns: Turns, seed: tf.Tensor | None) -> Vectors:
        """From the question LSTM's state at each token."""
        return {"question": states.last()}


@registry.register_model
class NaiveFusion(Fusion):
    """Attention over time, then a sum of the streams (Alamri et al., 2019)."""

    hparams_class = NaiveFusionHParams
    fusion_class = LinearFusion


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

    def __init__(
        self,
        hparams: ModifiedAttentionalFusionHParams,
        vocabulary: Vocabulary,
        streams: Sequence[Stream],
        compute: Compute,
    ) -> None:
        super().__init__(hparams, vocabulary, streams, compute)
        if hparams.mmi_weight:
            width = hparams.hidden_size
            self.prior = AnswerPrior(vocabulary.size, width, hparams.dropout, "prior", compute)
            self.word_weights += tuple(weight.path for weight in self.prior.embedding.weights)

    def _token_losses(
        self, logits: tf.Tensor, answers: Sequences, seed: tf.Tensor | None
    ) -> tf.Tensor:
        """MMI: in training, a word competes by its score times its prior to the power λ.

        So the decoder alone learns p(word | context) / p(word)^λ, and the search needs no prior.
        """
        token_losses = super()._token_losses
        if seed is None or not self.hparams.mmi_weight:
            return token_losses(logits, answers, seed)
        prior = self.prior(answers, seed=seed)
        prior_losses = token_losses(prior, answers, seed)
        logits += self.hparams.mmi_weight * tf.stop_gradient(prior)
        # The last term is 0: the prior learns, and stays out of the loss that is reported.
        return token_losses(logits, answers, seed) + (prior_losses - tf.stop_gradient(prior_losses))
