"""The paper's model (section 3, Figure 2)."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Features, Turns
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.hparams.question_guided import QuestionGuidedHParams
from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.encoders import HistoryEncoder, QuestionEncoder
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.models.layers.guided_summary import GuidedSummary
from t2t_avsd.text.vocabulary import Vocabulary


@registry.register_model
class QuestionGuided(EncoderDecoder):
    """Each question word summarises the video, and an attentive LSTM writes the answer."""

    hparams_class = QuestionGuidedHParams
    feature_weights = ("projection_linear/kernel", "projection_linear/bias")

    def __init__(
        self,
        hparams: QuestionGuidedHParams,
        vocabulary: Vocabulary,
        streams: Sequence[Stream],
        compute: Compute,
    ) -> None:
        super().__init__(hparams, vocabulary, streams, compute)
        width = hparams.hidden_size
        size = (width, hparams.num_layers, hparams.dropout)
        self.projection = FrameProjection(streams[0].width, width, "projection", compute)
        self.summary = GuidedSummary(width, hparams, compute)
        self.question = QuestionEncoder(2 * width, *size, "question", compute)
        sources = ["question"]
        if hparams.use_history:
            self.history = HistoryEncoder(width, *size, "history", compute)
            sources.append("history")
        additive = hparams.attention == "bahdanau"
        self.decoder = AnswerDecoder(sources, *size, additive, "decoder", compute)

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return {stream.name: self.projection(features[stream.name]) for stream in self.streams}

    def _encode(self, video: Mapping[str, Video], turns: Turns, seed: tf.Tensor | None) -> Sources:
        words = self._embed(self.vocabulary.encode(turns.question))
        summaries, attention = self.summary(
            words, turns.dialogue, video[self.streams[0].name], seed=seed
        )
        question = self.question(words, summaries, seed=seed)
        memories = {"question": question.tokens}
        if self.hparams.use_history:
            memories["history"] = self._history_tokens(self.history, turns, seed)
        return Sources(memories, question.state, attention)
