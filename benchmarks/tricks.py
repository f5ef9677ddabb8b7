"""Each trick of docs/performance.md, and a patch that does without it."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

import numpy as np
import tensorflow as tf

from t2t_avsd.data.dialogue import Example
from t2t_avsd.decoding import beam_search
from t2t_avsd.models.kernels import (
    attention,
    attentive_lstm,
    gradients,
    products,
    recurrence,
)
from t2t_avsd.models.kernels.fused_decoder import FusedDecoder
from t2t_avsd.models.kernels.schedule import Schedule
from t2t_avsd.models.layers.answer_decoder import AnswerDecoder
from t2t_avsd.submissions import files

TRAIN, DECODE, ASK = "train", "decode", "ask"
TRICKS: dict[str, tuple[Callable[[], list], tuple[str, ...]]] = {}


def trick(*jobs: str) -> Callable:
    """Registers a function that returns the patches, for the jobs that the trick serves."""
    return lambda patches: TRICKS.setdefault(patches.__name__, (patches, jobs))


@contextlib.contextmanager
def without(name: str | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for patch in TRICKS[name][0]() if name else ():
            stack.enter_context(patch)
        yield


def everywhere(old: Callable, new: Callable) -> list:
    modules = [module for name, module in sys.modules.items() if name.startswith("t2t_avsd.")]
    return [
        mock.patch.object(m, old.__name__, new) for m in modules if vars(m).get(old.__name__) is old
    ]


def records(example: Example) -> list[Example]:
    return [example]


@trick(TRAIN, DECODE)
def dialogue_is_the_unit() -> list:
    def one_for_each_turn(example: Example) -> list[Example]:
        turns = example.dialogue.turns
        history = [replace(turn, is_target=False) for turn in turns]
        own = [(*history[:n], turn) for n, turn in enumerate(turns) if turn.is_target]
        return [replace(example, dialogue=replace(example.dialogue, turns=t)) for t in own]

    return [mock.patch(f"{__name__}.records", one_for_each_turn)]


@trick(TRAIN, DECODE)
def shrinking_batch() -> list:
    def padded(rows, of=Schedule.of):
        return of(rows._replace(lengths=tf.zeros_like(rows.lengths) + tf.reduce_max(rows.lengths)))

    return [mock.patch.object(Schedule, "of", padded)]


@trick(TRAIN, DECODE)
def blocks_of_16() -> list:
    """Blocks of 128 hold about as much padding as padding each source to its longest would."""
    return [mock.patch.object(module, "BLOCK", 128) for module in (attention, attentive_lstm)]


@trick(TRAIN)
def hand_written_gradients() -> list:
    def only_for_products(function, training, custom=gradients.custom):
        return custom(function, training and function.__module__ == products.__name__)

    return [mock.patch.object(gradients, "custom", only_for_products)]


@trick(TRAIN, DECODE, ASK)
def products_kept_from_onednn() -> list:
    def product(inputs, kernel, transpose=False):
        result = tf.matmul(tf.cast(inputs, kernel.dtype), kernel, transpose_b=transpose)
        return tf.cast(result, tf.float32)

    def batch_product(left, right, transpose_left=False, transpose_right=False, training=False):
        return tf.matmul(left, right, transpose_left, transpose_right)

    return [
        *everywhere(products.product, product),
        *everywhere(products.batch_product, batch_product),
        *everywhere(products.softmax, tf.nn.softmax),
    ]


@trick(DECODE, ASK)
def tanh_as_a_division() -> list:
    @tf.function(jit_compile=True, autograph=False)
    def fused(keys, queries, scorer):
        return tf.reduce_sum(scorer[:, :, None] * tf.tanh(keys[:, None] + queries[:, :, None]), -1)

    def score(memory, query, xla=False):
        queries = tf.gather(query, memory.slot)
        if xla:
            return attention._in_chunks(fused, memory.keys, queries, memory.scorer), None
        keys = tf.gather(memory.keys[:, None], [0] * query.shape[1], axis=1)
        squashed = tf.tanh(keys + queries[:, :, None])
        return products.batch_product(memory.scorer[:, None], squashed, False, True)[:, :, 0], None

    return [
        *everywhere(attention.quotient_score, score),
        *everywhere(attention.exponential, tf.identity),
    ]


@trick(DECODE)
def xla_scores() -> list:
    score = attention.quotient_score
    return everywhere(score, lambda memory, query, xla: score(memory, query))


@trick(DECODE)
def mapped_features() -> list:
    return [
        mock.patch("numpy.lib.format.open_memmap", lambda path, mode: np.load(path)),
        mock.patch.object(files, "_pooled", np.asarray),
    ]


@trick(ASK)
def logits_in_halves() -> list:
    return everywhere(
        products.product_in_halves, functools.partial(products.product, transpose=True)
    )


@trick(ASK)
def attention_ahead() -> list:
    def start(self, sources, state):
        return self._memory(sources, attention.exponential), attentive_lstm.State(
            state[::2], state[1::2]
        )

    def step(self, words, memory, state, beams, mode):
        gates = self._ahead(memory, state, beams, False).gates + self.word_gates(words)
        cells, _ = attentive_lstm.advance(self.weights(), state, attentive_lstm.Gates(gates, None))
        return cells.hidden[-1], cells

    return [mock.patch.multiple(FusedDecoder, start=start, step=step)]


@trick(ASK)
def xla_lone_lstm() -> list:
    return everywhere(recurrence.compiled_lstm, recurrence.fused_lstm)


@trick(DECODE)
def finished_turns_leave() -> list:
    return [mock.patch.object(beam_search, "_REPACK_BELOW", 0.0)]


@trick(TRAIN, DECODE, ASK)
def fused_decoder() -> list:
    """Without it, the plain decoder runs."""
    return [mock.patch.object(AnswerDecoder, "fastest", lambda decoder: decoder)]


@trick(TRAIN, DECODE, ASK)
def nothing() -> list:
    """The noise of the measurement."""
    return []
