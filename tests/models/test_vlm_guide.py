"""Where the guide looks, in a video whose scenes each match one word."""

import numpy as np
import pytest

from t2t_avsd.hparams.question_guided_vlm import QuestionGuidedVLMHParams
from t2t_avsd.models.vlm.guide import Guide
from t2t_avsd.models.vlm.search_index import SearchIndex, unit
from t2t_avsd.models.vlm.showing import plan_showing
from t2t_avsd.models.vlm.wording import asks_about_sound

THINGS = ["road", "boat", "dog", "cake", "tree", "piano", "horse", "tent", "lamp", "kite"]
HPARAMS = QuestionGuidedVLMHParams(moment_frames=2)


def encode(text):
    return np.float32([*(thing in text.split() for thing in THINGS), 0.1])


def video(rows_each):
    """Scene n shows THINGS[n]."""
    scenes = np.repeat([encode(thing) for thing in THINGS], rows_each, 0)
    noise = np.random.default_rng(0).normal(0, 0.01, scenes.shape)
    return SearchIndex(unit(np.float32(scenes + noise)), 0.5, 2.0 * len(scenes))


LONG, SHORT = video(10), video(2)  # Scenes of 20 s, and of 4 s.


def follow(index, *said, hparams=HPARAMS):
    return Guide(encode, 10.0, hparams).follow(index, said)


@pytest.mark.parametrize(
    ("said", "span"),
    [
        (["What colour is the boat?"], (20, 40)),
        (["Is there a DOG?"], (40, 60)),
        (["Is there a boat?", "Yes.", "What colour was it?"], (20, 40)),
        (["Is there a boat?", "Yes.", "Who is in it?", "A man.", "Is he old?"], (20, 40)),
        (["Is there a boat?", "Yes.", "Why?"], (20, 40)),
        (["Is there a boat?", "Yes.", "Where is the piano?"], (100, 120)),
        (["Is there a boat?", "Yes.", "Is there a dog that barks?"], (40, 60)),
        (["What happens?", "A horse runs.", "What colour is it?"], (120, 140)),
        (["Is there a boat?", "Yes.", "What happens next?"], (40, 52)),
        (["Is there a boat?", "Yes.", "What happened before that?"], (8, 20)),
        (["Is there a boat?", "Yes.", "What is the video about?"], (0, 200)),
        (["Is there a boat?", "Yes.", "Does the dog wag its tail?"], (40, 60)),
        (["Is there a boat?", "Yes.", "Is there a cake, and what colour is it?"], (60, 80)),
        (["Is there a boat?", "Yes.", "Is there more than one horse?"], (120, 140)),
        (["Is there a boat?", "Yes.", "What colour is the shirt that he has?"], (20, 40)),
        (["Is there a boat?", "Yes.", "What colour is the kite then?"], (180, 200)),
        (["Is there a boat?", "Yes.", "What does he do after that?"], (40, 52)),
        (["Is there a boat?", "Yes.", "How does it end?"], (188, 200)),
        (["Is there a boat?", "Yes.", "Describe everything."], (0, 200)),
        (["What happens at the start?", "Cars.", "Is there a kite, and is it red?"], (180, 200)),
        (["What happens after the dog appears?"], (60, 72)),
        (["Summarize the video in two sentences."], (0, 200)),
        (["Can you give an overview?"], (0, 200)),
        (["What happens at 90 seconds?"], (88, 92)),
        (["What happens after 1:30?"], (90, 102)),
        (["What happens between 1:00 and 2 minutes?"], (60, 120)),
        (["What happens in the last ten seconds?"], (190, 200)),
        (["Summarise the first minute."], (0, 60)),
        (["What happens in the middle?"], (94, 106)),
        (["What happens at 9:59?"], (198, 200)),
        (["What comes first?"], (0, 200)),
        (["Describe the video."], (0, 200)),
        (["How does the video end?"], (188, 200)),
        (["What is there at the start?"], (0, 12)),
        (["What is at the end of the road?"], (0, 20)),
        (["What happens at 1:30?"], (88, 92)),
        (["What happens at 1:30?", "Wind.", "What colour is it?"], (88, 92)),
    ],
)
def test_a_question_looks_in_the_right_place(said, span):
    focus = follow(LONG, *said)[-1]
    assert LONG.span(focus.evidence[0]) == span
    assert span[0] <= LONG.time(focus.rows[0]) <= span[1]
    assert all(any(row in rows for rows in focus.evidence) for row in focus.rows)


def test_a_question_about_the_whole_video_gets_frames_from_all_of_it():
    [focus] = follow(LONG, "What happens?")
    assert [row * HPARAMS.overview_frames // 104 for row in focus.rows] == list(range(8))


def test_without_the_guide_every_question_gets_the_same_frames():
    blind = HPARAMS.replace(use_guide=False)
    first, second = follow(LONG, "The boat?", "Red.", "The kite?", hparams=blind)
    assert first.rows == second.rows and first.rows[0] < 50 <= first.rows[1]


def test_each_word_has_a_strip_over_its_own_scene():
    question = "Is the dog by the kite?"
    [focus] = follow(LONG, question)
    strips = Guide(encode, 10.0, HPARAMS).attention(LONG, question, focus)
    np.testing.assert_allclose(strips.sum(1), np.ones(7), rtol=1e-5)
    np.testing.assert_allclose(strips[[0, 1, 3, 4]], 0.01, rtol=1e-5)
    assert strips[2, 20:30].sum() > 0.9 and strips[5, 90:].sum() > 0.9
    assert strips[6, 20:30].sum() + strips[6, 90:].sum() > 0.9


def test_a_short_clip_is_shown_once_and_a_missed_scene_is_added():
    said = ["What happens?", "Much.", "Why?", "So."]
    seen = {row // 2 for row in plan_showing(SHORT, follow(SHORT, said[0]), HPARAMS).rows[0]}
    missed = min(set(range(10)) - seen)
    showing = plan_showing(SHORT, follow(SHORT, *said, f"The {THINGS[missed]}?"), HPARAMS)
    assert [len(rows) for rows in showing.rows] == [4, 0, 1]
    assert showing.rows[2][0] // 2 == missed


def test_a_moment_is_shown_again_only_after_another():
    said = ["The boat?", "Red.", "Is it big?", "Yes.", "The dog?", "Old.", "The boat?"]
    first, second, third, fourth = plan_showing(LONG, follow(LONG, *said), HPARAMS).rows
    assert first == fourth != third and not second


def test_a_long_conversation_lets_go_of_its_oldest_frames():
    said = [text for thing in THINGS * 3 for text in (f"The {thing}?", "Yes.")]
    dropped = 0
    for turns in range(1, 31):
        showing = plan_showing(LONG, follow(LONG, *said[: 2 * turns - 1]), HPARAMS)
        dropped += showing.dropped
        assert showing.held == 2 * turns - dropped <= HPARAMS.held_frames
        assert all(showing.rows[dropped // 2 :])
    assert dropped


@pytest.mark.parametrize("question", ["The boat?", "What happens next?", "At the end?", "At 9:59?"])
def test_a_video_of_one_row_has_an_answer_to_anything(question):
    index = SearchIndex(unit(encode("dog")[None]), 0.5, 0.4)
    focuses = follow(index, question, "Yes.", question)
    assert plan_showing(index, focuses, HPARAMS).rows == [[0], []]
    assert index.span(focuses[1].evidence[0]) == (0, 0.4)


@pytest.mark.parametrize(
    ("question", "is_sound"),
    [
        ("What does she say?", True),
        ("Can you hear music?", True),
        ("What does the sign say?", False),
        ("Is there a heart?", False),
    ],
)
def test_a_question_about_sound_is_told_from_one_about_writing(question, is_sound):
    assert asks_about_sound(question) == is_sound
