"""The search, over a scripted model whose next word depends on the turn and the whole prefix."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.decoding.beam_search import BeamSearch
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.modeling.mode import Mode

EOS, UNKNOWN, STATES, TURNS = 0, 1, 211, 12


class Scripted:
    def __init__(self, words, end_bonus=0.0):
        rng = np.random.default_rng(words)
        logits = rng.normal(0, 2, (TURNS, STATES, words))
        logits[..., EOS] += end_bonus * rng.random((TURNS, 1))  # So turns end at different times.
        logits[..., UNKNOWN] += 3
        self.table = tf.nn.log_softmax(np.float32(logits)).numpy()
        self.words = range(UNKNOWN + 1, words)

    def search(self, **settings):
        def step(turn, state, previous):
            state = (state * 31 + tf.reshape(previous, [-1]) + 1) % STATES
            rows = tf.stack([tf.repeat(turn, previous.shape[1]), state], 1)
            return tf.gather_nd(self.table, rows), state

        search = BeamSearch(step, tf.boolean_mask, EOS, [UNKNOWN], DecodeHParams(**settings))
        spec = [tf.TensorSpec([None], tf.int32)]
        found = tf.function(lambda t: search(t, 0 * t, Mode.BATCH), spec)(tf.range(TURNS))
        run = tf.function(lambda t: search(t, 0 * t, Mode.LONE_TURN), spec)
        for turn in (0, TURNS - 1):  # A lone turn has a loop of its own.
            alone = run([turn])
            np.testing.assert_array_equal(alone.ids[0, 0], found.ids[turn, 0])
            np.testing.assert_allclose(alone.scores[0], found.scores[turn], atol=1e-5)
        return found.ids.numpy().tolist(), found.scores.numpy()

    def next(self, turn, prefix):
        state = 0
        for word in [EOS, *prefix]:
            state = (state * 31 + word + 1) % STATES
        return self.table[turn, state]

    def score(self, turn, ids, alpha):
        log_prob = sum(self.next(turn, ids[:n])[word] for n, word in enumerate(ids))
        return log_prob / ((5 + len(ids)) / 6) ** alpha


def padded(ids, length):
    return [*ids, *[EOS] * length][:length]


@pytest.mark.parametrize("words", [6, 1000, 1024])
def test_beam_1_is_greedy_search(words):
    model = Scripted(words, end_bonus=8)
    found, _ = model.search(beam_size=1, min_length=2, max_length=9)
    lengths = set()
    for turn in range(TURNS):
        ids = []
        while len(ids) < 9 and EOS not in ids:
            allowed = [*model.words, *[EOS] * (len(ids) >= 2)]
            ids.append(max(allowed, key=model.next(turn, ids).__getitem__))
        assert found[turn] == [padded(ids, 9)]
        lengths.add(len(ids))
    assert len(lengths) > 2


@pytest.mark.parametrize(("alpha", "min_length"), [(0.0, 0), (0.6, 1), (2.0, 2)])
def test_a_wide_beam_is_exhaustive_search(alpha, min_length):
    model = Scripted(5)
    every = [
        [*words, EOS][:4]
        for length in range(min_length, 5)
        for words in itertools.product(model.words, repeat=length)
    ]
    found, scores = model.search(beam_size=128, alpha=alpha, min_length=min_length, max_length=4)
    for turn in range(TURNS):
        ranked = sorted(every, key=lambda ids: -model.score(turn, ids, alpha))
        expected = [model.score(turn, ids, alpha) for ids in ranked]
        np.testing.assert_allclose(scores[turn, : len(every)], expected, atol=1e-4)
        assert found[turn][:10] == [padded(ids, 4) for ids in ranked[:10]]
        assert np.isneginf(scores[turn, len(every) :]).all()


def test_a_narrow_beam_is_the_textbooks():
    model = Scripted(1000, end_bonus=10)
    found, scores = model.search(beam_size=3, max_length=6)
    for turn in range(TURNS):
        beams = [[]]
        for length in range(6):
            options = [ids for ids in beams if EOS in ids]
            for ids in (ids for ids in beams if EOS not in ids):
                allowed = [*model.words, *[EOS] * (length > 0)]
                likeliest = sorted(allowed, key=model.next(turn, ids).__getitem__)[-3:]
                options += [[*ids, word] for word in likeliest]
            beams = sorted(options, key=lambda ids: -model.score(turn, ids, 0.6))[:3]
        assert found[turn] == [padded(ids, 6) for ids in beams]
        assert scores[turn, 0] == pytest.approx(model.score(turn, beams[0], 0.6), abs=1e-4)


@pytest.mark.parametrize(("size", "beam_size", "words"), [(1, 1, 12), (2, 1, 7), (3, 2, 5)])
def test_no_run_of_words_is_repeated(size, beam_size, words):
    def repeats(ids):
        runs = [tuple(ids[n : n + size]) for n in range(len(ids) - size + 1)]
        return len(runs) > len(set(runs))

    model, length = Scripted(words), 8
    settings = {"beam_size": beam_size, "alpha": 0, "min_length": length, "max_length": length}
    found, _ = model.search(no_repeat_ngram_size=size, **settings)
    assert any(repeats(best) for best, *_ in model.search(**settings)[0])
    for turn in range(TURNS):
        beams = [[]]
        for _ in range(length):
            options = [[*ids, word] for ids in beams for word in model.words]
            allowed = [ids for ids in options if not repeats(ids)]
            beams = sorted(allowed, key=lambda ids: -model.score(turn, ids, 0))[:beam_size]
        assert found[turn] == beams
