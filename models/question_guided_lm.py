"""The paper's summariser and gate, feeding a pretrained GPT-2."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Batch, Features, Turns, group
from t2t_avsd.data.dialogue import Dialogue
from t2t_avsd.errors import UserError
from t2t_avsd.hparams.question_guided_lm import QuestionGuidedLMHParams
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Encoded, Model, Step, Video
from t2t_avsd.models import gpt2
from t2t_avsd.models.cross_entropy import cross_entropy
from t2t_avsd.models.kernels.self_attention import Cache, attend_onwards, attend_within, bias_of
from t2t_avsd.models.layers.base import Linear
from t2t_avsd.models.layers.guided_summary import GuidedSummary
from t2t_avsd.models.layers.piece_embedding import PieceEmbedding
from t2t_avsd.models.layers.timeline import Timeline
from t2t_avsd.models.layers.transformer import Heads, Transformer
from t2t_avsd.models.transcript import Tokens, Transcript
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.pieces import Pieces

_CHECKED_AT_ONCE = 256  # Dialogues.


class _Embedded(NamedTuple):
    inputs: tf.Tensor  # [tokens, width]
    answering: tf.Tensor  # [questions, width]: what each token of the answer gets from the video.
    attention: dict[str, tf.Tensor]  # Each [questions, ...]


class _Turns(NamedTuple):
    """Each part is [turns, ...]."""

    dialogue: tf.Tensor
    visible: tf.Tensor  # [turns, time]: the tokens of its dialogue's row that it may see.
    position: tf.Tensor  # That of its question's <eos>, which the first step reads.
    answering: tf.Tensor


class _Memory(NamedTuple):
    shared: list[Cache]  # For each block, with a row for each dialogue.
    turns: _Turns


@registry.register_model("question_guided_lm")
class QuestionGuidedLM(Model):
    """Each question word's summary of the video joins its embedding in a pretrained GPT-2.

    The summary that the question's `<eos>` makes joins every token of the answer.
    """

    hparams_class = QuestionGuidedLMHParams
    vocabulary_class = Pieces
    vocabulary: Pieces
    reads_many_streams = True
    word_layers = ("embedding.table",)
    feature_layers = ("timeline.projections",)

    def make_layers(self, hparams: QuestionGuidedLMHParams) -> None:
        width, narrow = hparams.lm_width, hparams.hidden_size
        self.reads_caption = hparams.use_caption
        pieces, positions = self.vocabulary.size, hparams.lm_positions
        self.embedding = PieceEmbedding(pieces=pieces, positions=positions, width=width)
        blocks = {"layers": hparams.lm_layers, "heads": hparams.lm_heads}
        self.transformer = Transformer(**blocks, width=width, dropout=hparams.dropout)
        self.timeline = Timeline(self.streams, width=narrow, encodes_time=hparams.time_encoding)
        self.summary = GuidedSummary(hparams)
        # They start at zero, so that training starts from the language model as it was.
        self.asking = Linear(width, initializer="zeros", name="asking")
        self.answering = Linear(width, initializer="zeros", name="answering")

    @classmethod
    def new_vocabulary(cls, hparams: Any, word_counts: Mapping[str, int]) -> Pieces:
        pieces = gpt2.read_pieces(hparams.files())
        return Pieces.chosen_from(pieces, word_counts, hparams.max_vocab_size)

    def check(self, dialogues: Iterable[Dialogue], for_training: bool = False) -> None:
        limit, too_long = self.hparams.lm_positions, []
        conversations = (each for dialogue in dialogues for each in dialogue.conversations())
        for some in group(conversations, lambda _: 1, _CHECKED_AT_ONCE):
            texts = [self._all_text(dialogue) for dialogue in some]
            lengths = iter(self.vocabulary.encode(tf.constant(list(chain(*texts)))).lengths.numpy())
            for dialogue, own in zip(some, texts, strict=True):
                if (length := sum(islice(lengths, len(own)))) > limit:
                    too_long.append(f"{dialogue.video_id} ({length:,})")
        if too_long:
            raise UserError(
                f"The language model reads up to {limit:,} word pieces. "
                f"These videos' dialogues have more: {', '.join(too_long)}."
            )

    def initialize(self) -> None:
        gpt2.load(self.hparams.files(), self.vocabulary, self.embedding, self.transformer)

    def encode_video(self, features: Mapping[str, Features]) -> dict[str, Video]:
        return self.timeline.project(features)

    def answer_losses(self, batch: Batch, mode: Mode) -> tuple[tf.Tensor, tf.Tensor]:
        turns, training = batch.turns, mode.is_training
        transcript, answered = Transcript.with_answers(batch, self._caption(turns))
        tokens = transcript.tokenized(self.vocabulary, self.hparams.lm_positions)
        embedded = self._embed(transcript, tokens, self.encode_video(batch.features), training)
        states, _ = self._read(embedded.inputs, tokens.rows, tokens.causal(), training)

        answers = tokens.numbers(answered)
        logits = self.embedding.logits(tf.gather(states, answers.flat() - 1))
        targets = tf.gather(tokens.rows.values, answers.flat())
        losses = cross_entropy(logits, targets, self.smoothing(mode))
        return tf.math.segment_sum(losses, answers.row_ids()), answers.lengths

    def encode_turns(self, video: Mapping[str, Video], turns: Turns) -> Encoded:
        transcript = Transcript.with_questions(turns, self._caption(turns))
        tokens = transcript.tokenized(self.vocabulary, self.hparams.lm_positions)
        inputs, answering, attention = self._embed(transcript, tokens, video, training=False)
        visible = transcript.visibility(tokens)
        _, shared = self._read(inputs, tokens.rows, visible, training=False)

        # The search starts by reading <eos>, so a turn's memory stops short of its question's.
        asked = transcript.branches()
        end, question = tokens.numbers(asked).last(), tf.gather(transcript.question, asked)
        column = end - tf.gather(tokens.rows.index[:, 0], turns.dialogue)
        visible = tf.gather_nd(visible, tf.stack([turns.dialogue, column], 1))
        visible &= tf.range(tf.shape(visible)[1]) < column[:, None]
        position, answering = tf.gather(tokens.position, end), tf.gather(answering, question)
        memory = _Memory(shared, _Turns(turns.dialogue, visible, position, answering))

        attention = {name: tf.gather(value, question) for name, value in attention.items()}
        words = tf.reduce_max(tf.gather(tokens.words.lengths, asked))
        attention["frames"] = self.timeline.over_first_stream(
            attention["frames"][:, :words], video[self.streams[0].name], turns.dialogue
        )
        return Encoded(memory, [cache.emptied(turns.dialogue) for cache in shared], attention)

    def step(self, memory: _Memory, state: list[Cache], previous: tf.Tensor, mode: Mode) -> Step:
        turn = tf.range(tf.size(previous)) // previous.shape[1]
        dialogue, visible, position, answering = (tf.gather(part, turn) for part in memory.turns)
        # An answer that runs past the last position stays there.
        position = tf.minimum(position + tf.shape(state[0].keys)[2], self.hparams.lm_positions - 1)
        embedded = self.embedding(tf.reshape(previous, [-1])) + self.embedding.at(position)
        counts = tf.math.bincount(dialogue, minlength=tf.shape(memory.shared[0].keys)[0])
        beams = Sequences.from_flat(visible, counts)
        bias, after = bias_of(beams.padded()), []

        def attend(block: int, heads: Heads) -> tf.Tensor:
            after.append(state[block].extended(heads.keys, heads.values))
            return attend_onwards(beams, heads.queries, memory.shared[block], bias, after[block])

        states = self.transformer(embedded + answering, attend=attend)
        return Step(tf.nn.log_softmax(self.embedding.logits(states)), after)

    def keep_turns(self, memory: _Memory, keep: tf.Tensor) -> _Memory:
        turns = _Turns(*(tf.boolean_mask(part, keep) for part in memory.turns))
        kept, dialogue = tf.unique(turns.dialogue)
        shared = tf.nest.map_structure(lambda part: tf.gather(part, kept), memory.shared)
        return _Memory(shared, turns._replace(dialogue=dialogue))

    def _all_text(self, dialogue: Dialogue) -> list[str]:
        said = (text for turn in dialogue.turns for text in (turn.question, turn.answer or ""))
        return [dialogue.caption if self.reads_caption else "", *said]

    def _caption(self, turns: Turns) -> tf.Tensor:
        """An empty one is `<eos>` alone: the start token."""
        return turns.caption if self.reads_caption else tf.zeros_like(turns.caption)

    def _embed(
        self,
        transcript: Transcript,
        tokens: Tokens,
        video: Mapping[str, Video],
        training: bool,
    ) -> _Embedded:
        pieces = self.embedding(tokens.rows.values)

        # Section 3.2, on whole words. GPT-2's embeddings are an eighth as large as an LSTM expects.
        asked = tf.cast(tf.where(transcript.is_question)[:, 0], tf.int32)
        words = tokens.words.with_values(8 * tf.math.segment_mean(pieces, tokens.word))
        questions = Sequences.from_flat(words.select(asked).flat(), tf.gather(words.lengths, asked))
        summaries, attention = self.summary(
            questions,
            tf.gather(transcript.video, asked),
            self.timeline(video),
            training=training,
        )
        answering = self.answering(questions.with_values(summaries).last())
        seen = self._spread(transcript, tokens, self.asking(summaries), answering)
        return _Embedded(pieces + self.embedding.at(tokens.position) + seen, answering, attention)

    def _spread(
        self, transcript: Transcript, tokens: Tokens, by_word: tf.Tensor, by_question: tf.Tensor
    ) -> tf.Tensor:
        """[tokens, width]: its question's row before an answer's token, else its word's, else 0."""
        is_question = transcript.is_question
        of_question = 1 + tf.gather(transcript.question, tokens.utterance)
        counted = tf.cumsum(tf.cast(tf.gather(is_question, tokens.words.row_ids()), tf.int32))
        of_word = tf.shape(by_question)[0] + tf.gather(counted, tokens.word)

        in_question = tf.gather(is_question, tokens.utterance)
        in_answer = ~in_question & tf.gather(transcript.place > 0, tokens.utterance)
        is_end = tokens.rows.values == self.vocabulary.eos_id
        answer_is_next = tf.where(is_end, in_question, in_answer)
        row = tf.where(answer_is_next, of_question, tf.where(in_question, of_word, 0))
        return tf.gather(tf.concat([tf.zeros_like(by_question[:1]), by_question, by_word], 0), row)

    def _read(
        self, inputs: tf.Tensor, rows: Sequences, visible: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, list[Cache]]:
        """Every token's top state and each block's cache. `visible` is [dialogues, time, time]."""
        caches = []

        def attend(_block: int, heads: Heads) -> tf.Tensor:
            caches.append(Cache.of(rows, heads.keys, heads.values))
            return attend_within(rows, heads.queries, caches[-1], visible, training)

        return self.transformer(inputs, attend=attend, training=training), caches
