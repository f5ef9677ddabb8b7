"""Pasunuru and Bansal's system: a BiLSTM for each input, and a decoder that attends to them all."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Features, Turns
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.hparams.baselines import MultiSourceSeq2SeqHParams
from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.encoder_decoder import EncoderDecoder, Sources, at_every_token
from t2t_avsd.models.kernels.attention import masked_softmax
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.models.layers.bidirectional_lstm import BidirectionalLSTM
from t2t_avsd.models.layers.encoders import HistoryEncoder
from t2t_avsd.models.layers.frame_lstm import FrameLSTM, never_empty
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.text.vocabulary import Vocabulary


@registry.register_model("multi_source_seq2seq")
class MultiSourceSeq2Seq(EncoderDecoder):
    """An LSTM over the frames, which each answer word attends to (Pasunuru and Bansal, 2019)."""

    hparams_class = MultiSourceSeq2SeqHParams
    attends_to_frames = False
    feature_weights = ("projection_linear/kernel", "projection_linear/bias")

    def __init__(
        self,
        hparams: MultiSourceSeq2SeqHParams,
        vocabulary: Vocabulary,
        streams: Sequence[Stream],
        compute: Compute,
    ) -> None:
        super().__init__(hparams, vocabulary, streams, compute)
        width, layers = hparams.hidden_size, hparams.num_layers
        size = (width, layers, hparams.dropout)
        self.projection = FrameProjection(streams[0].width, width, "projection", compute)
        self.frames = FrameLSTM(width, layers, "frames", compute)
        self.question = BidirectionalLSTM(width, *size, "question", compute)
        sources = ["question", "video"]
        if hparams.use_history:
            self.history = HistoryEncoder(width, *size, "history", compute)
            sources.append("history")
        self.decoder = AnswerDecoder(sources, *size, True, "decoder", compute)

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return {s.name: self.frames(self.projection.rows(features[s.name])) for s in self.streams}

    def _encode(self, video: Mapping[str, Video], turns: Turns, seed: tf.Tensor | None) -> Sources:
        words = self._embed(self.vocabulary.encode(turns.question))
        question = self.question(words, seed=seed)
        frames = Sequences.from_padded(*video[self.streams[0].name]).select(turns.dialogue)
        memories = {"question": question.tokens, "video": never_empty(frames)}
        if self.hparams.use_history:
            memories["history"] = self._history_tokens(self.history, turns, seed)
        # The question does not look at the frames: only the answer's words do.
        uniform = masked_softmax(tf.zeros_like(frames.index, tf.float32), frames.mask())
        return Sources(memories, question.state, {"frames": at_every_token(uniform, words)})
