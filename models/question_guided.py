"""The paper's model (section 3, Figure 2)."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Batch, Features, Turns
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.hparams.question_guided import QuestionGuidedHParams
from t2t_avsd.modeling.model import Compute, Encoded, Model, Step, Video
from t2t_avsd.modeling.sequences import Sequences, take
from t2t_avsd.modeling.token_ids import history_ids, shift_right
from t2t_avsd.models.kernels.attention import Memory
from t2t_avsd.models.kernels.attentive_lstm import State
from t2t_avsd.models.kernels.cross_entropy import cross_entropy
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder, DecodingState
from t2t_avsd.models.layers.encoders import GuideEncoder, HistoryEncoder, QuestionEncoder
from t2t_avsd.models.layers.frame_projection import FrameProjection
from t2t_avsd.models.layers.gate import Gate
from t2t_avsd.models.layers.tied_embedding import TiedEmbedding
from t2t_avsd.models.layers.token_summarizer import TokenSummarizer
from t2t_avsd.text.vocabulary import Vocabulary


@registry.register_model
class QuestionGuided(Model):
    """Each question word summarises the video, and an attentive LSTM writes the answer."""

    hparams_class = QuestionGuidedHParams
    word_weights = ("embedding/table", "embedding/bias")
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
        self.embedding = TiedEmbedding(vocabulary.size, width, "embedding", compute)
        self.projection = FrameProjection(streams[0].width, width, "projection", compute)
        self.guide = GuideEncoder(width, *size, "guide", compute)
        trilinear = hparams.similarity == "trilinear"
        self.summarizer = TokenSummarizer(width, trilinear, "summarizer", compute)
        if hparams.gating != "none":
            self.gate = Gate(width, "gate", compute)
        self.question = QuestionEncoder(2 * width, *size, "question", compute)
        sources = ["question"]
        if hparams.use_history:
            self.history = HistoryEncoder(width, *size, "history", compute)
            sources.append("history")
        additive = hparams.attention == "bahdanau"
        self.decoder = AnswerDecoder(sources, *size, additive, "decoder", compute)

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return {stream.name: self.projection(features[stream.name]) for stream in self.streams}

    def encode_turns(self, video: Mapping[str, Video], turns: Turns) -> Encoded:
        sources, state, attention = self._encode(video, turns, seed=None)
        memory = self.decoder.remember(sources)
        return Encoded(memory, self.decoder.start(memory, state), attention)

    def step(self, memory: Memory, state: DecodingState, previous: tf.Tensor) -> Step:
        words = self.embedding(tf.reshape(previous, [-1]))
        state, attention = self.decoder.step(words, memory, state, beams=previous.shape[1])
        return Step(
            tf.nn.log_softmax(self.embedding.logits(state.cells.hidden[-1])), state, attention
        )

    def keep_turns(self, memory: Memory, keep: tf.Tensor) -> Memory:
        return self.decoder.keep_turns(memory, keep)

    def answer_losses(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        sources, state, _ = self._encode(self.encode_video(batch.features), batch.turns, seed)
        answers = self.vocabulary.encode(batch.answer)
        hidden = self.decoder(self._embed(shift_right(answers)), sources, state, seed=seed)
        smoothing = 0.0 if seed is None else self.hparams.label_smoothing
        losses = cross_entropy(self.embedding.logits(hidden.flat()), answers.values, smoothing)
        return tf.math.segment_sum(losses, answers.row_ids()), answers.lengths

    def _encode(
        self, video: Mapping[str, Video], turns: Turns, seed: tf.Tensor | None
    ) -> tuple[dict[str, Sequences], State, dict[str, tf.Tensor]]:
        """The decoder's sources and first state, and the attention weights on the way."""
        words = self._embed(self.vocabulary.encode(turns.question))
        summaries, attention = self._summarize(video[self.streams[0].name], turns, words, seed)
        question = self.question(words, summaries, seed=seed)
        sources = {"question": question.tokens}
        if self.hparams.use_history:
            dialogues, lengths = history_ids(self.vocabulary, turns)
            dialogues = self._embed(dialogues)
            sources["history"] = self.history(dialogues, turns.dialogue, lengths, seed=seed)
        return sources, question.state, attention

    def _summarize(
        self, video: Video, turns: Turns, words: Sequences, seed: tf.Tensor | None
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """Section 3.2: the gated video summary v_g of every question token, [tokens, width]."""
        guide = self.guide(words, seed=seed)
        turn = words.row_ids()  # [tokens]
        # Section 5.2.1: without TokSumm, every token asks with the whole question.
        per_token = self.hparams.token_summaries
        queries = guide.tokens.values if per_token else take(guide.sentence, turn)

        attention, gate = {}, None
        if self.hparams.gating != "none":
            attention["gate"] = self.gate(guide.sentence)
            gate = take(attention["gate"], turn)
        frame_gate = gate if self.hparams.gating == "before_summary" else None
        summaries, weights = self.summarizer(
            queries, tf.gather(turns.dialogue, turn), video, frame_gate=frame_gate
        )
        attention["frames"] = tf.where(
            words.mask()[:, :, None], words.with_values(weights).padded(), 0.0
        )
        return summaries if gate is None else summaries * gate, attention

    def _embed(self, ids: Sequences) -> Sequences:
        return ids.with_values(self.embedding(ids.values))
