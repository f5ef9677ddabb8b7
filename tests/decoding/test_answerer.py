from dataclasses import replace

import numpy as np
import pytest

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Turn
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.modeling.model import Compute
from t2t_avsd.problems import toy
from t2t_avsd.runs.run import Run
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.trainer import train
from tests.paper_equations import PaperModel
from tests.samples import WORDS, examples, small_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def answerer():
    return Answerer(small_model(), DecodeHParams(max_length=6))


def answers(answerer, examples):
    return [beams[0] for _, turns in answerer.answer_all(examples) for beams in turns]


def assert_same(found, expected):
    assert [beam.text for beam in found] == [beam.text for beam in expected]
    np.testing.assert_allclose([b.score for b in found], [b.score for b in expected], atol=1e-5)


def test_a_score_is_the_papers_probability_of_that_answer(answerer):
    model, sample = answerer.model, examples(turns=[1] * 40, frames=[3, 150] * 20)
    paper = PaperModel(model.read_weights(), model.hparams, WORDS)
    for example, (text, score, _) in zip(sample, answers(answerer, sample), strict=True):
        log_probs, _ = paper.run(
            example.frames["rgb"], example.dialogue.turns[0].question, [], text
        )
        ids = paper.ids(text)[:6]
        expected = log_probs[range(len(ids)), ids].sum() / ((5 + len(ids)) / 6) ** 0.6
        assert score == pytest.approx(expected, abs=1e-4)
        assert text and "<" not in text


def test_an_answer_depends_on_nothing_but_its_own_past_and_one_trace_serves_all(answerer):
    sample = examples(turns=(9, 1, 20, 3), frames=(7, 1, 30, 2))
    together = answers(answerer, sample)
    assert_same([beam for example in sample for beam in answers(answerer, [example])], together)
    example = sample[0]
    for number, turn in enumerate(example.dialogue.turns):
        earlier = tuple(replace(t, is_target=False) for t in example.dialogue.turns[:number])
        for rest in [Turn(turn.question)], [Turn(turn.question, ("a b",)), Turn("c", ("d",))]:
            changed = replace(example, dialogue=replace(example.dialogue, turns=(*earlier, *rest)))
            assert_same(answers(answerer, [changed])[:1], [together[number]])
    assert answerer.answer_batch.experimental_get_tracing_count() == 1


def last_turn_only(example):
    *earlier, last = example.dialogue.turns
    turns = (*(replace(turn, is_target=False) for turn in earlier), last)
    return replace(example, dialogue=replace(example.dialogue, turns=turns))


@pytest.mark.parametrize(
    ("name", "variant"),
    [("question_guided", "attention=luong,num_layers=2"), ("question_guided_plus", "")],
)
def test_a_lone_turn_past_the_usual_padding_is_answered_as_in_a_batch(name, variant):
    model = small_model(variant, hparams_set=f"{name}_base", name=name)
    streams = [stream.name for stream in model.streams]
    [long] = map(last_turn_only, examples(turns=[10], frames=[4], words=90, streams=streams))
    assert sum(len(f"{t.question} {t.answer}".split()) for t in long.dialogue.turns[:-1]) > 600
    answerer = Answerer(model, DecodeHParams(min_length=5, max_length=5))
    assert_same(answers(answerer, [long]), answers(answerer, [long, long])[:1])


def test_a_lone_turn_in_bfloat16_is_near_the_paper():
    model, [example] = small_model(compute=Compute("bfloat16")), examples(turns=[1], frames=[3])
    [(text, score, _)] = answers(Answerer(model, DecodeHParams(alpha=0, max_length=4)), [example])
    paper = PaperModel(small_model().read_weights(), model.hparams, WORDS)
    log_probs, _ = paper.run(example.frames["rgb"], example.dialogue.turns[0].question, [], text)
    ids = paper.ids(text)[:4]
    assert score == pytest.approx(log_probs[range(len(ids)), ids].sum(), abs=0.05)


def accuracy_by_kind(answerer, examples):
    turns = [turn for example in examples for turn in example.dialogue.turns]
    right = {kind: [] for kind in toy.CHANCE}
    for turn, beam in zip(turns, answers(answerer, examples), strict=True):
        right[toy.question_kind(turn.question)].append(beam.text == turn.answer)
    return {kind: np.mean(flags) for kind, flags in right.items()}


@pytest.fixture(scope="module")
def toy_test(toy_data):
    return list(Dataset.open("toy", toy_data).read("test", ["appearance"]))


def test_toy_answers_are_right_and_come_from_the_video(toy_run, toy_test):
    run = Run.open(toy_run)
    answerer = run.answerer()
    assert min(accuracy_by_kind(answerer, toy_test).values()) >= 0.95
    narrow = run.answerer(DecodeHParams(precision="bfloat16"))
    assert min(accuracy_by_kind(narrow, toy_test).values()) >= 0.95

    swapped = [replace(e, frames=toy_test[n - 1].frames) for n, e in enumerate(toy_test)]
    accuracy = accuracy_by_kind(answerer, swapped)
    print(accuracy)
    assert accuracy.pop("history") >= 0.95
    assert all(share < toy.CHANCE[kind] + 0.07 for kind, share in accuracy.items())


def test_without_the_history_its_questions_fall_to_chance(toy_data, toy_test, tmp_path):
    hparams = "hidden_size=64,batch_size=512,learning_rate=6e-3,dropout=0,precision=float32"
    names = "toy", "question_guided", "question_guided_single_turn"
    train(RunRequest(tmp_path, *names, hparams, toy_data), Schedule(False, train_steps=600))
    accuracy = accuracy_by_kind(Run.open(tmp_path).answerer(), toy_test)
    print(accuracy)
    assert accuracy["one_segment"] > 0.9
    assert accuracy["history"] == pytest.approx(toy.CHANCE["history"], abs=0.07)
