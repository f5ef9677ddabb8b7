"""Pasunuru and Bansal's system: a BiLSTM for each input, and a decoder that attends to them all."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Features, Turns
from t2t_avsd.hparams.baselines import MultiSourceSeq2SeqHParams
from t2t_avsd.modeling.model import Video
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources, at_every_token
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM
from t2t_avsd.models.layers.encoders import HistoryEncoder
from t2t_avsd.models.layers.frame_lstm import FrameLSTM, never_empty
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.sequences import Sequences


@registry.register_model("multi_source_seq2seq")
class MultiSourceSeq2Seq(EncoderDecoder):
    """An LSTM over the frames, which each answer word attends to (Pasunuru and Bansal, 2019)."""

    hparams_class = MultiSourceSeq2SeqHParams
    attends_to_frames = False
    feature_layers = ("projection",)

    def make_layers(self, hparams: MultiSourceSeq2SeqHParams) -> None:
        super().make_layers(hparams)
        self.projection = FrameProjection(width=hparams.hidden_size, name="projection")
        self.frames = FrameLSTM(width=hparams.hidden_size, layers=hparams.num_layers, name="frames")
        self.question = BidirectionalLSTM(**self.size, name="question")
        sources = ["question", "video"]
        if hparams.use_history:
            self.history = HistoryEncoder(**self.size, name="history")
            sources.append("history")
        self.decoder = AnswerDecoder(**self.size, sources=sources, score="bahdanau")

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return {s.name: self.frames(self.projection(features[s.name])) for s in self.streams}

    def _encode(self, video: Mapping[str, Video], turns: Turns, training: bool) -> Sources:
        words = self._embed(self.vocabulary.encode(turns.question))
        question = self.question(words, training=training)
        frames = Sequences.from_padded(*video[self.streams[0].name]).select(turns.dialogue)
        memories = {"question": question.tokens, "video": never_empty(frames)}
        if self.hparams.use_history:
            memories["history"] = self._history_tokens(self.history, turns, training)
        # The question does not look at the frames: only the answer's words do.
        is_frame = tf.cast(frames.mask(), tf.float32)
        uniform = tf.math.divide_no_nan(is_frame, tf.reduce_sum(is_frame, 1, keepdims=True))
        return Sources(memories, question.state, {"frames": at_every_token(uniform, words)})
