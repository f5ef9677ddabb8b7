"""A batch's histories and answers, as the ids that an encoder or a decoder reads."""

from collections.abc import Callable

import tensorflow as tf

from t2t_avsd.data.batching import Turns
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.vocabulary import Vocabulary


def history_tokens(
    encode: Callable[[tf.Tensor], Sequences], turns: Turns
) -> tuple[Sequences, tf.Tensor]:
    """Each dialogue as one row of tokens, and how many of them each turn sees, [turns].

    A row is the start token, then every utterance with its `<eos>`. So no history is empty.
    """
    # An empty utterance is `<eos>` alone: the start token.
    utterances = tf.pad(turns.history, [[0, 0], [1, 0]], constant_values="")
    ids = encode(tf.reshape(utterances, [-1]))
    ends = tf.cumsum(tf.reshape(ids.lengths, tf.shape(utterances)), axis=1)
    seen = tf.gather_nd(ends, tf.stack([turns.dialogue, turns.history_size], 1))
    return Sequences.from_flat(ids.values, ends[:, -1]), seen


def pair_ids(vocabulary: Vocabulary, turns: Turns) -> Sequences:
    """Each question with its answer as one row of ids, dialogue by dialogue.

    Every dialogue has as many rows, and the first is an empty pair. So no history is empty.
    """
    utterances = tf.pad(turns.history, [[0, 0], [2, 0]], constant_values="")
    ids = vocabulary.encode(tf.reshape(utterances, [-1]))
    return Sequences.from_flat(ids.values, tf.reduce_sum(tf.reshape(ids.lengths, [-1, 2]), 1))


def shift_right(answers: Sequences) -> Sequences:
    """What the decoder reads: each answer's ids, laid end to end, one step late.

    The `<eos>` that ends one answer becomes the start token of the next.
    """
    return answers.with_values(tf.roll(answers.values, 1, axis=0))
