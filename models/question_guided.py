"""The paper's model (section 3, Figure 2)."""

from collections.abc import Mapping

from t2t_avsd import registry
from t2t_avsd.data.batching import Features, Turns
from t2t_avsd.hparams.question_guided import QuestionGuidedHParams
from t2t_avsd.modeling.model import Video
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.encoders import HistoryEncoder, QuestionEncoder
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.models.layers.guided_summary import GuidedSummary


@registry.register_model
class QuestionGuided(EncoderDecoder):
    """Each question word summarises the video, and an attentive LSTM writes the answer."""

    hparams_class = QuestionGuidedHParams
    feature_layers = ("projection",)

    def make_layers(self, hparams: QuestionGuidedHParams) -> None:
        super().make_layers(hparams)
        self.projection = FrameProjection(width=hparams.hidden_size, name="projection")
        self.summary = GuidedSummary(hparams)
        self.question = QuestionEncoder(**self.size, name="question")
        sources = ["question"]
        if hparams.use_history:
            self.history = HistoryEncoder(**self.size, name="history")
            sources.append("history")
        self.decoder = AnswerDecoder(**self.size, sources=sources, score=hparams.attention)

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return {stream.name: self.projection(features[stream.name]) for stream in self.streams}

    def _encode(self, video: Mapping[str, Video], turns: Turns, training: bool) -> Sources:
        words = self._embed(self.vocabulary.encode(turns.question))
        summaries, attention = self.summary(
            words, turns.dialogue, video[self.streams[0].name], training=training
        )
        question = self.question(words, summaries, training=training)
        memories = {"question": question.tokens}
        if self.hparams.use_history:
            memories["history"] = self._history_tokens(self.history, turns, training)
        return Sources(memories, question.state, attention)
