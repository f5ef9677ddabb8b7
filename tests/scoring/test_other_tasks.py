"""Short answers, multiple choice, ranking, and subsets."""

import itertools
import json

import pytest

from t2t_avsd.data.dialogue import Turn
from t2t_avsd.errors import UserError
from t2t_avsd.scoring import report
from t2t_avsd.scoring.choices import chance_measure, rank_measure
from t2t_avsd.scoring.evaluation import score_files
from t2t_avsd.scoring.short_answers import is_right

CHOICES = (
    "video,question,answer,a0,a1,a2\n"
    "7,why,2,rain,a dog,tired\n7,who,0,a boy,nobody,a girl\n8,how,1,fast,slowly,well\n"
)


@pytest.fixture
def score(tmp_path):
    def of(references, protocol, *hypotheses, **options):
        paths = [tmp_path / f"text{number}" for number in range(len(hypotheses) + 1)]
        for path, text in zip(paths, [references, *hypotheses], strict=True):
            path.write_text(text)
        return score_files(paths[1:], paths[0], protocol, **options)

    return of


@pytest.mark.parametrize(
    ("answer", "reference", "verdict"),
    [
        ("Dancing.", "dance", True),
        ("Two dogs run.", "dog", True),
        ("It is a dog.", "dog", False),
        ("woman", "man", False),
        ("In the living room", "living room", True),
        ("living there", "living room", False),
        ("", "?", False),
    ],
)
def test_a_short_answer_is_right_by_its_first_stems(answer, reference, verdict):
    assert is_right(answer, reference) == verdict


def test_independent_questions_are_matched_in_any_order_and_layout(score):
    asked = [(1, "who?", "man"), (1, "doing?", "sing"), (1, "doing?", "talk"), (2, "who?", "cat")]
    listed = json.dumps([{"video_id": v, "question": q, "answer": a} for v, q, a in asked])
    table = (
        "video,question,answer\nvideo2.mp4,who?,A dog.\n"
        "video1,doing?,Singing.\nvideo1,Who?,A man.\nvideo1,doing?,Singing.\n"
    )
    evaluation = score(listed, "short_answer", table)
    assert evaluation.systems[0].scores == {"Accuracy": 0.5} and not evaluation.notes
    with pytest.raises(UserError, match=r"video1, the question 'doing\?': the answer is missing"):
        score(listed, "short_answer", table.removesuffix("video1,doing?,Singing.\n"))


def test_a_choice_is_a_number_or_a_text(score):
    given = "video,question,answer\n7,why,2\n7,who,A boy.\n8,how,on foot\n"
    evaluation = score(CHOICES, "multiple_choice", given)
    assert evaluation.systems[0].scores == {"Accuracy": 2 / 3}
    assert "1 answers in" in evaluation.notes[0] and "no candidate" in evaluation.notes[0]
    accented = score(
        CHOICES.replace("fast,slowly", "fast,on föot"),
        "multiple_choice",
        given.replace("foot", "fo\u0308ot"),
    )
    assert accented.systems[0].scores == {"Accuracy": 1}
    with pytest.raises(UserError, match="there are no candidates"):
        score(given, "multiple_choice", given)
    with pytest.raises(UserError, match="none of the candidates"):
        score(CHOICES.replace("why,2", "why,snow"), "multiple_choice", given)


def test_a_ranking_is_scored_by_the_true_answers_place(score):
    given = "video,question,ranking\n7,why,2 0 1\n7,who,1 2 0\n8,how,0 1 2\n"
    evaluation = score(CHOICES, "ranking", given)
    expected = {"R@1": 1 / 3, "R@5": 1, "R@10": 1, "MRR": (1 + 1 / 3 + 1 / 2) / 3, "Mean_rank": 2}
    assert evaluation.systems[0].scores == pytest.approx(expected)
    assert report.as_table(evaluation).splitlines()[-1].split() == ["Mean", "rank", "2.00"]
    with pytest.raises(UserError, match="has 2 of the 3 candidates"):
        score(CHOICES, "ranking", given.replace("0 1 2", "0 1"))


@pytest.mark.parametrize("answers", [("a",), ("a", "c")])
def test_chance_is_the_mean_over_every_ranking(answers):
    turn = Turn("?", answers, candidates=tuple("abcdef"))
    rankings = list(itertools.permutations(range(6)))
    every = rank_measure(rankings, [turn] * len(rankings)).of_corpus()
    assert chance_measure([turn]).of_corpus() == pytest.approx(every)


def test_a_subset_scores_as_a_file_of_it_alone_would(dialogue_file):
    a, b = ("A", "he sits down", "a red cup"), ("B", "two men talk", "in a hall")
    references = dialogue_file(a, b, ("C", "no"))
    first = dialogue_file(("A", "he sits", "a cup"), ("B", "men talk", "__UNDISCLOSED__"))
    second = dialogue_file(("C", "no"), ("B", "men", "hall"), ("A", "he sits", "a cup"))
    metrics = ["bleu", "cider"]
    with pytest.raises(UserError, match="give --subset"):
        score_files([first], references, "nlgeval", metrics)
    part = score_files([first, second], references, "nlgeval", metrics, subset=True)
    answers = dialogue_file(("A", "he sits", "a cup"), ("B", "men talk"))
    alone = score_files([answers], dialogue_file(a, b[:2]), "nlgeval", metrics)
    assert part.systems[0].scores == alone.systems[0].scores
    assert part.systems[1].answers == ["he sits", "a cup", "men"]
    assert "3 answers (a subset of 5)" in report.as_table(part)
    assert (report.as_json(part)["subset_of"], report.as_json(alone)["subset_of"]) == (5, None)
