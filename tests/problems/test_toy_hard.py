from collections import Counter, defaultdict

import numpy as np

from t2t_avsd.problems import toy
from t2t_avsd.problems.toy.clips import DIRECTIONS, SHAPES
from t2t_avsd.problems.toy.hard_dialogues import dialogue, question_kind


def shapes_in(text):
    return [word for word in text.split() if word in SHAPES]


def test_answers_and_evidence_follow_from_the_clip_and_the_history():
    for video in toy.video_ids("test"):
        segments = {segment.shape: segment for segment in toy.clip(video).segments}
        named, coloured = [], []
        for turn in dialogue(video).turns:
            kind, shapes = question_kind(turn.question), shapes_in(turn.question)
            if kind == "order":
                in_order = [shape for shape in segments if shape in (shapes or segments)]
                found = in_order[0 if "first" in turn.question else -1]
                assert shapes_in(turn.answer) == [found]
                shapes = shapes or [found]
            elif kind == "second_stream":
                assert turn.answer == f"it moves {segments[shapes[0]].direction} ."
            elif kind != "history":
                assert bool(shapes) != (kind == "follow_up")
                shapes = shapes or named[-1:]
                colours = " and ".join(segments[shape].colour for shape in shapes)
                assert turn.answer.endswith(f" {colours} .")
                coloured += shapes
            assert list(turn.evidence) == [segments[shape].span for shape in shapes]
            named += shapes
        assert sorted(coloured) == sorted(SHAPES)


def test_the_wording_of_a_question_on_order_or_motion_gives_nothing_away():
    places = defaultdict(Counter)
    for turn in (turn for video in toy.video_ids("train") for turn in dialogue(video).turns):
        kind, answer = question_kind(turn.question), turn.answer.split()
        if kind == "order":
            choices = shapes_in(turn.question) or list(SHAPES)
            places[len(choices), answer[3]][choices.index(answer[1])] += 1
        elif kind == "second_stream":
            places[len(DIRECTIONS), "move"][answer[2]] += 1
    assert len(places) == 5
    for (choices, _), counts in places.items():
        np.testing.assert_allclose(
            np.divide(list(counts.values()), counts.total()), 1 / choices, atol=0.05
        )
