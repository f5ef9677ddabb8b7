"""What one question may ask of the search, and what its answer says that it took."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import t2t_avsd
from t2t_avsd.asking.assistant import Query
from t2t_avsd.asking.writing import Writing
from t2t_avsd.decoding.beam_search import BeamSearch
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.decoding.sampling import Sampling


@pytest.fixture(scope="module")
def query(tiny_assistant, clips):
    return Query(tiny_assistant.read(clips / "a.mp4"), "What colour is the star?")


def written(assistant, query, **settings):
    """The answer, whose streamed pieces must add up to it."""
    writing, pieces = assistant.write(query._replace(writing=Writing(**settings))), []
    with pytest.raises(StopIteration) as end:
        while True:
            pieces.append(next(writing))
    assert "".join(pieces) == end.value.value.text
    return end.value.value


@given(st.text("ab ", max_size=12), st.lists(st.text("ab ", min_size=1, max_size=4), max_size=3))
def test_no_part_of_a_stop_is_ever_sure(text, stops):
    writing, said = Writing(stop=tuple(stops)), ""
    for end in range(len(text) + 1):
        kept = writing.before_stop(text[:end])
        assert kept.startswith(said) and not any(stop in kept for stop in stops)
        if kept != text[:end]:
            break
        said = max(said, writing.sure_part(kept), key=len)


def test_words_are_drawn_from_the_tempered_softmax_of_those_allowed():
    chances = np.array([0.3, 0.2, 0.25, 0.15, 0.1], np.float32)
    search = BeamSearch(None, None, 0, [1], DecodeHParams(min_length=1))

    def draw(seed):
        return Sampling(0.5, seed).only_drawn(search, np.log(chances)[None], 0)[0]

    rows = tf.function(lambda: tf.map_fn(draw, tf.range(4000, dtype=tf.int64), tf.float32))()
    is_drawn, expected = np.isfinite(rows), chances**2 * [0, 0, 1, 1, 1]
    np.testing.assert_allclose(is_drawn.mean(0), expected / expected.sum(), atol=0.025)
    np.testing.assert_allclose(np.exp(rows), is_drawn * chances, rtol=1e-6)


def test_an_answer_has_its_own_length_and_stops(tiny_assistant, query):
    usual, long = written(tiny_assistant, query), written(tiny_assistant, query, max_tokens=30)
    assert (usual.usage.written, long.usage.written) == (6, 30) and usual.is_cut and long.is_cut
    assert usual.notes and not long.notes
    stop = long.text[8:11]
    stopped = written(tiny_assistant, query, max_tokens=30, stop=("never", stop))
    assert stopped.text == long.text.partition(stop)[0]
    assert not stopped.is_cut and stopped.usage.written < 30


def test_a_seed_repeats_a_sampled_answer(tiny_assistant, query):
    seeds = (1, 1, -2, None, None)
    texts = [written(tiny_assistant, query, temperature=2, seed=seed).text for seed in seeds]
    assert texts[0] == texts[1] and len(set(texts)) == 4
    cold = written(tiny_assistant, query, temperature=1e-6)
    assert cold.score == pytest.approx(written(tiny_assistant, query).score, abs=1e-4)


def test_a_run_draws_its_words_too(toy_run, clips):
    assistant = t2t_avsd.load(toy_run, "max_length=8")
    query = Query(assistant.read(clips / "a.mp4"), "What colour is the star?")
    writings = [Writing(temperature=5, seed=seed) for seed in (1, 1, 2)]
    writings += [Writing(temperature=1e-4), Writing()]
    answers = assistant.answer([query._replace(writing=writing) for writing in writings])
    first, again, other, cold, searched = answers
    assert first.text == again.text != other.text and len(set(first.tokens.split())) > 3
    assert (cold.text, cold.score) == (searched.text, pytest.approx(searched.score, abs=1e-4))
    assert first.is_cut and first.usage.written == 8 and not cold.is_cut


def test_a_system_message_opens_the_prompt(tiny_assistant, query):
    reader = tiny_assistant.reader
    *_, plain = tiny_assistant.fitted(query, reader.prompt)
    *_, told = tiny_assistant.fitted(query._replace(system="Be brief."), reader.prompt)
    tokenizer = reader.network.tokenizer
    turn = [*tokenizer.encode("System: Be brief."), tokenizer.special_ids["<end_of_utterance>"]]
    assert told == [plain[0], *turn, *tokenizer.encode("\n"), *plain[1:]]


@pytest.mark.parametrize("has_room", [True, False])
def test_conversations_are_kept_within_the_cache(tiny_assistant, clips, monkeypatch, has_room):
    monkeypatch.setattr(tiny_assistant.reader.network, "cache_bytes", 0)  # To be restored.
    chats = [tiny_assistant.open(clips / "long.mp4") for _ in range(2)]
    first = chats[0].ask("What happens?")
    tiny_assistant.limit_cache(int(first.usage.read * 2 * 2 * 12 * 4 * (2.5 if has_room else 1.5)))
    chats[1].ask("What happens?")
    assert (chats[0].ask("Why?").usage.cached >= first.usage.read) == has_room
