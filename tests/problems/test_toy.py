from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.problems import toy
from t2t_avsd.problems.toy import dialogues
from t2t_avsd.problems.toy.clips import BACKGROUND, COLOURS, SHAPES

SPLITS = ("train", "validation", "test")


@pytest.fixture(scope="module")
def dataset(toy_data):
    return Dataset.open("toy", toy_data)


@pytest.fixture(scope="module")
def examples(dataset):
    return {split: list(dataset.read(split, ["appearance"])) for split in SPLITS}


def shapes_in(question):
    return [word for word in question.split() if word in SHAPES]


def test_sizes_and_streams(dataset, examples):
    assert [size.dialogues for size in dataset.splits.values()] == [2000, 150, 150]
    assert [stream.extractor for stream in dataset.streams.values()] == ["appearance", "motion"]
    assert {len(example.dialogue.turns) for example in examples["train"]} == {5, 6}
    assert all(24 <= len(example.frames["appearance"]) <= 40 for example in examples["train"])


def said(turn):
    """The colours or the fact that an answer gives."""
    return turn.answer.split()[-4::2] if " and " in turn.answer else turn.answer.split()[-2:-1]


def test_answers_are_what_the_pixels_show_in_the_evidence():
    for video in toy.video_ids("test")[:20]:
        pictures = np.stack(list(toy.clip(video).pictures(48, 4))).reshape(-1, 48 * 48, 3)
        spans = {segment.shape: segment.span for segment in toy.clip(video).segments}
        shown = set()
        for turn in toy.dialogue(video).turns:
            assert list(turn.evidence) == [spans[shape] for shape in shapes_in(turn.question)]
            for (start, end), colour in zip(turn.evidence, said(turn), strict=False):
                rows = range(int(4 * start), int(4 * end))
                assert (pictures[rows] == COLOURS[colour]).all(axis=2).any(axis=1).all()
                shown.update(rows)
        assert (np.delete(pictures, list(shown), axis=0) == BACKGROUND).all()


def test_each_kind_of_question_has_its_evidence_and_its_chance(examples):
    answers = defaultdict(Counter)
    for example in examples["train"]:
        for place, turn in enumerate(example.dialogue.turns):
            kind = toy.question_kind(turn.question)
            assert kind == ("history", "one_segment", "two_segments")[len(turn.evidence)]
            if kind == "history":
                earlier = " ".join(turn.question for turn in example.dialogue.turns[:place])
                [fact] = said(turn)
                assert fact in earlier.split() and fact not in turn.question.split()
            answers[kind, kind == "history" and "name" in turn.question][turn.answer] += 1
    for (kind, _), counts in answers.items():
        assert len(counts) == round(1 / toy.CHANCE[kind])
        assert max(counts.values()) / counts.total() < toy.CHANCE[kind] + 0.03


def test_the_history_never_gives_away_a_colour(examples):
    """No shape is asked about twice, the wording ignores the clip, and no colour rules one out."""
    guesses = defaultdict(Counter)
    for example in examples["train"]:
        turns = [turn for turn in example.dialogue.turns if turn.evidence]
        asked = [shape for turn in turns for shape in shapes_in(turn.question)]
        assert sorted(asked) == sorted(SHAPES)
        colours = [colour for turn in turns for colour in said(turn)]
        for place, colour in enumerate(colours):
            for other in COLOURS:
                guesses[other, colours[:place].count(other)][colour == other] += 1
    assert max(times for _, times in guesses) >= 3
    for hits in guesses.values():  # However often a colour has come up, it is as likely as ever.
        deviation = np.sqrt(hits.total() * (1 / 6) * (5 / 6))
        assert abs(hits[True] - hits.total() / 6) < 4 * deviation


def test_another_clip_changes_the_colours_and_nothing_else(monkeypatch):
    """So the questions tell nothing of the clip, and the clip nothing of a history answer."""

    def recoloured(video):
        pairs = zip(toy.clip(video).segments, toy.clip(f"not {video}").segments, strict=True)
        return toy.Clip(tuple(replace(other, shape=own.shape) for own, other in pairs), 10)

    videos = toy.video_ids("test")
    before = [turn for video in videos for turn in toy.dialogue(video).turns]
    monkeypatch.setattr(dialogues, "clip", recoloured)
    after = [turn for video in videos for turn in toy.dialogue(video).turns]
    assert [turn.question for turn in before] == [turn.question for turn in after]
    kept = defaultdict(list)
    for old, new in zip(before, after, strict=True):
        kept[toy.question_kind(old.question)].append(old.answer == new.answer)
    assert all(kept.pop("history"))
    for kind, hits in kept.items():
        assert np.mean(hits) == pytest.approx(toy.CHANCE[kind], abs=0.07)


def test_held_out_clips_are_unseen(examples):
    clips = [
        example.frames["appearance"].tobytes() for split in SPLITS for example in examples[split]
    ]
    assert len(set(clips)) == len(clips) == 2300


@pytest.mark.parametrize(("field", "names"), [("shape", SHAPES), ("colour", COLOURS)])
def test_one_row_shows_the_shape_and_colour_to_a_linear_reader(examples, field, names):
    def labelled(some):
        pairs = [
            (row, list(names).index(getattr(segment, field)))
            for example in some
            for segment in toy.clip(example.dialogue.video_id).segments
            for row in example.frames["appearance"][slice(*(int(4 * t) for t in segment.span))]
        ]
        return map(np.array, zip(*pairs, strict=True))

    rows, labels = labelled(examples["train"][:20])
    ridge = rows.T @ rows + np.eye(rows.shape[1])
    weights = np.linalg.solve(ridge, rows.T @ np.eye(len(names))[labels])
    rows, labels = labelled(examples["test"])
    assert np.array_equal((rows @ weights).argmax(axis=1), labels)
