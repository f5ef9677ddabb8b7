"""A batch's text as a language model reads it: one row of utterances for each dialogue.

A row starts with a trunk: the caption, and then questions and answers in turn. In training that is
all. In decoding, each question to be answered follows as a branch, which sees the trunk up to its
own turn and no other branch.
"""

from typing import NamedTuple

import tensorflow as tf

from t2t_avsd.data.batching import Batch, Turns
from t2t_avsd.modeling.refusals import checked
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.pieces import Pieces

TRUNK = -1


class Tokens(NamedTuple):
    """A transcript's word pieces. The last three parts are each [tokens]."""

    rows: Sequences  # Their ids, with a row for each dialogue.
    utterances: Sequences  # The same, with a row for each utterance.
    words: Sequences  # Each utterance's whole words.
    word: tf.Tensor
    utterance: tf.Tensor
    position: tf.Tensor  # In its conversation.

    def causal(self) -> tf.Tensor:
        """[1, time, time]: whether a token of a row is at or after another."""
        time = tf.range(tf.shape(self.rows.index)[1])
        return (time <= time[:, None])[None]

    def numbers(self, utterances: tf.Tensor) -> Sequences:
        """Which tokens are in each of these utterances."""
        return self.utterances.with_values(tf.range(tf.size(self.word))).select(utterances)


class Transcript(NamedTuple):
    """Utterances, dialogue by dialogue. Each part is [utterances]."""

    text: tf.Tensor
    dialogue: tf.Tensor
    place: tf.Tensor  # In its conversation: 0 is the caption, odd is a question, even an answer.
    branch: tf.Tensor  # The turn whose question it is, or TRUNK.
    video: tf.Tensor

    @classmethod
    def with_answers(cls, batch: Batch, caption: tf.Tensor) -> tuple[Transcript, tf.Tensor]:
        """Every turn is in a trunk. It also gives the number of each one's answer, [turns].

        A turn that the next one does not see, such as an independent question, ends its row.
        """
        turns, pairs = batch.turns, tf.stack([batch.turns.question, batch.answer], 1)
        said = tf.pad(turns.history, [[0, 0], [0, 2]], constant_values="")
        places = turns.history_size[:, None] + [0, 1]  # [turns, 2]
        in_history = tf.gather(tf.gather(said, turns.dialogue), places, batch_dims=1) == pairs
        is_seen = (
            tf.reduce_all(in_history, 1)[:-1]
            & (turns.dialogue[1:] == turns.dialogue[:-1])
            & (turns.history_size[1:] > turns.history_size[:-1])
        )
        starts = tf.concat([[True], ~is_seen], 0)
        row, video = tf.cumsum(tf.cast(starts, tf.int32)) - 1, turns.dialogue[starts]

        cells = tf.stack([tf.stack([row, row], 1), places], 2)
        said = tf.tensor_scatter_nd_update(tf.gather(said, video), cells, pairs)
        trunk = cls._trunk(tf.gather(caption, video), said, row, turns.history_size + 2)
        answers = trunk.in_trunk(row, turns.history_size + 2)
        return trunk._replace(video=tf.gather(video, trunk.dialogue)), answers

    @classmethod
    def with_questions(cls, turns: Turns, caption: tf.Tensor) -> Transcript:
        trunk = cls._trunk(caption, turns.history, turns.dialogue, turns.history_size)
        number = tf.range(tf.size(turns.question))
        branches = cls(
            turns.question, turns.dialogue, turns.history_size + 1, number, turns.dialogue
        )
        joined = tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), trunk, branches)
        order = tf.argsort(joined.dialogue, stable=True)
        return cls(*(tf.gather(part, order) for part in joined))

    @classmethod
    def _trunk(
        cls, caption: tf.Tensor, said: tf.Tensor, dialogue: tf.Tensor, needed: tf.Tensor
    ) -> Transcript:
        """As much of `said` [dialogues, utterances] as any turn needs."""
        sizes = tf.maximum(tf.math.unsorted_segment_max(needed, dialogue, tf.size(caption)), 0)
        table = tf.concat([caption[:, None], said], 1)
        places = tf.cast(tf.where(tf.range(tf.shape(table)[1]) <= sizes[:, None]), tf.int32)
        row, place = tf.unstack(places, axis=1)
        return cls(tf.gather_nd(table, places), row, place, tf.fill(tf.shape(row), TRUNK), row)

    def in_trunk(self, dialogue: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
        """The number of the utterance at that place."""
        return tf.searchsorted(self.dialogue, dialogue) + place

    @property
    def is_question(self) -> tf.Tensor:
        return self.place % 2 == 1

    @property
    def question(self) -> tf.Tensor:
        """Among the questions, the number of the one that each utterance is, or answers."""
        return tf.cumsum(tf.cast(self.is_question, tf.int32)) - 1

    def branches(self) -> tf.Tensor:
        """[turns]: the number of each one's question."""
        return tf.cast(tf.where(self.branch != TRUNK)[:, 0], tf.int32)

    def tokenized(self, vocabulary: Pieces, positions: int) -> Tokens:
        """It refuses a conversation of more tokens than that."""
        words = vocabulary.split(self.text)
        ids, word = vocabulary.cut(words.values)
        utterance = tf.gather(words.row_ids(), word)
        lengths = tf.math.bincount(utterance)

        before = tf.cumsum(lengths, exclusive=True)
        first, own = (tf.gather(before, self.in_trunk(self.dialogue, p)) for p in (0, self.place))
        message = f"A dialogue is over the language model's limit of {positions:,} word pieces."
        lengths = checked(lengths, tf.reduce_max(own - first + lengths) <= positions, message)

        utterances = Sequences.from_flat(ids, lengths)
        rows = Sequences.from_flat(ids, tf.math.segment_sum(lengths, self.dialogue))
        position = tf.range(tf.reduce_sum(lengths)) + tf.gather(own - first - before, utterance)
        return Tokens(rows, utterances, words, word, utterance, position)

    def visibility(self, tokens: Tokens) -> tf.Tensor:
        """[dialogues, time, time]: whether a token sees another."""
        utterance = tokens.rows.with_values(tokens.utterance).padded()
        branch, place = (tf.gather(part, utterance) for part in (self.branch, self.place))
        came_before = (branch == TRUNK)[:, None] & (place[:, None] < place[:, :, None])
        is_own = utterance[:, None] == utterance[:, :, None]
        return tokens.causal() & (came_before | is_own)
