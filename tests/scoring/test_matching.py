import json
from dataclasses import replace

import pytest

from t2t_avsd.data.dialogue_files import read_dialogues, write_dialogues
from t2t_avsd.decoding.record import record_path, record_text
from t2t_avsd.errors import UserError
from t2t_avsd.scoring.matching import References
from t2t_avsd.scoring.protocols import PROTOCOLS

A, B = ("A", "a1", "a2"), ("B", "b1", "b2", "b3")


def turn(question, answer):
    return {"question": question, "answer": answer}


def pairs(hypotheses, references, protocol="nlgeval"):
    truth = References(references, PROTOCOLS[protocol])
    matched = zip(truth.targets, truth.answers_in(hypotheses), strict=True)
    return [(t.video_id, t.number, *t.turn.answers, given.answer) for t, given in matched]


def test_every_turn_is_matched_by_video_and_turn(dialogue_file):
    hypotheses = dialogue_file(("B", "x", "y", "z"), ("A", {"answer": "v"}, {"answer": "w"}))
    assert pairs(hypotheses, dialogue_file(A, B)) == [
        ("A", 1, "a1", "v"),
        ("A", 2, "a2", "w"),
        ("B", 1, "b1", "x"),
        ("B", 2, "b2", "y"),
        ("B", 3, "b3", "z"),
    ]


def test_last_turns_are_matched_by_video_with_or_without_history(dialogue_file, coco_file):
    whole = dialogue_file(("B", "", "", "z"), ("A", "", "w"))
    bare = dialogue_file(("B", turn("Question 3?", "z")), ("A", {"answer": "w"}))
    for references in (dialogue_file(A, B), coco_file(B_2=["b3"], A_1=["a2"], A_0=["a1"])):
        for hypotheses in (whole, bare):
            expected = [("A", 2, "a2", "w"), ("B", 3, "b3", "z")]
            assert pairs(hypotheses, references, "dstc7") == expected


def test_dialogues_about_one_video_are_told_apart_by_their_questions(dialogue_file):
    references = dialogue_file(("A", turn("who ?", "a man")), ("A", turn("where ?", "at home")))
    hypotheses = dialogue_file(("A", turn("Where?", "outside")), ("A", turn("Who?", "a girl")))
    assert pairs(hypotheses, references) == [
        ("A", 1, "at home", "outside"),
        ("A", 1, "a man", "a girl"),
    ]


@pytest.mark.parametrize("protocol", ["nlgeval", "dstc8"])
@pytest.mark.parametrize(
    ("dialogues", "message"),
    [
        ([B], "video A, turn 2: the answer is missing"),
        ([A, B, A], "video A: its dialogue is given 2 times"),
        ([A, B, ("C", "c1")], "video C: the references lack this dialogue"),
        ([(*A, "a3"), B], "video A, turn 3: the references end at turn 2"),
        ([("A", "a1"), B], "video A, turn 2: the (answer is missing|question is 'question 1 ..)"),
        ([("A", "a1", "__UNDISCLOSED__"), B], "video A, turn 2: the answer is still __UNDIS"),
        ([("A", "a1", ["x", "y"]), B], "video A, turn 2: 2 answers, where one is scored"),
        ([("A", "a1", turn("why ?", "x")), B], "video A, turn 2: the question is 'why .', but"),
        ([("A", "a1", {"answer": "x", "reason": [{"timestamp": [0, 1e30]}]}), B], "the limit"),
    ],
)
def test_a_mismatch_is_refused_by_name(dialogue_file, protocol, dialogues, message):
    hypotheses = dialogue_file(*dialogues)
    with pytest.raises(UserError, match=message) as refusal:
        pairs(hypotheses, dialogue_file(A, B), protocol)
    assert str(refusal.value).startswith(str(hypotheses))


def test_a_test_file_is_no_reference(dialogue_file):
    with pytest.raises(UserError, match=r"cannot serve as references:\s+video A, turn 2"):
        pairs(dialogue_file(A), dialogue_file(("A", "a1", "__UNDISCLOSED__")))


def test_a_submissions_true_history_is_not_scored_as_its_own(dialogue_file):
    def files(history):
        return [
            dialogue_file(*((f"V{i}", history(i), last) for i in range(100)))
            for last in ("a guess", "the truth")
        ]

    submission, references = files(lambda i: f"free text {i}")
    with pytest.raises(UserError, match=r"other 100 answers are copies.*dstc7"):
        pairs(submission, references)
    assert len(pairs(submission, references, "dstc7")) == 100
    assert len(pairs(references, references)) == 200
    assert len(pairs(*files(lambda i: f"stock answer {i % 5}"))) == 200


@pytest.mark.parametrize(
    ("count", "others"), [(5, None), (100, "true"), (100, "guessed"), (733, "guessed")]
)
def test_true_history_is_found_in_part_of_a_file(real_data, tmp_path, count, others):
    def guessed(dialogue, first):
        guesses = (replace(turn, answers=("no idea",)) for turn in dialogue.turns[first:])
        return replace(dialogue, turns=(*dialogue.turns[:first], *guesses))

    true = read_dialogues(real_data / "avsd/test_set.json")[:count]
    left_in = 50 if count == 100 else 5
    rest = [guessed(d, 0) if others == "guessed" else d for d in true[left_in:]]
    write_dialogues([*(guessed(d, 9) for d in true[:left_in]), *rest], tmp_path / "answers.json")
    write_dialogues(true, tmp_path / "true.json")
    with pytest.raises(UserError, match=f"only the last turn of {left_in} dialogues"):
        pairs(tmp_path / "answers.json", tmp_path / "true.json")


def test_a_nearly_perfect_system_is_scored_with_a_note(dialogue_file):
    true = [(f"V{i}", *(f"text {i}-{n}" for n in range(3))) for i in range(200)]
    given = [(*d[: i % 5 + 1], "no", *d[i % 5 + 2 :])[:4] for i, d in enumerate(true)]
    truth = References(dialogue_file(*true), PROTOCOLS["nlgeval"])
    truth.answers_in(dialogue_file(*given))
    assert "480 of the 600 answers" in truth.notes[0]


def test_the_decoders_answers_are_held_to_their_record(dialogue_file):
    references, answers = dialogue_file(A), dialogue_file(("A", "a1", "__UNDISCLOSED__"))
    [asked] = read_dialogues(answers)
    answered = replace(asked, turns=(asked.turns[0], replace(asked.turns[1], answers=("x",))))
    write_dialogues([answered], answers)
    record_path(answers).write_text(record_text([answered], {}))
    with pytest.raises(UserError, match=r"did not answer.*\s+video A, turn 1"):
        pairs(answers, references)
    assert pairs(answers, references, "dstc7") == [("A", 2, "a2", "x")]
    dialogue_file(("A", "another", "system")).replace(answers)
    assert len(pairs(answers, references)) == 2


def test_an_empty_reference_is_refused(dialogue_file, coco_file):
    for references in (dialogue_file(("A", " ")), coco_file(A_0=["yes", ""])):
        with pytest.raises(UserError, match="video A, turn 1: the answer is empty"):
            pairs(dialogue_file(("A", "yes")), references)


def test_both_spellings_of_an_id_match(dialogue_file, coco_file):
    for references in (dialogue_file(("e\u0301", "yes")), coco_file(**{"e\u0301_0": ["yes"]})):
        assert pairs(dialogue_file(("\xe9", "no")), references) == [("\xe9", 1, "yes", "no")]


@pytest.mark.parametrize(
    ("name", "own", "other"),
    [
        ("eval/test_set4DSTC7-AVSD_multiref.json", "dstc7", "dstc8"),
        ("avsd/lbl_test_set4DSTC7-AVSD.json", "dstc7", "dstc10"),
        ("eval/test_set4DSTC8-AVSD_multiref.json", "dstc8", "dstc7"),
        ("avsd/test_set4DSTC10-AVSD_multiref+reason.json", "dstc10", "dstc8"),
    ],
)
def test_official_references_refuse_another_challenge(real_data, write_json, name, own, other):
    saved_anew = write_json(json.loads((real_data / name).read_text()))
    with pytest.raises(UserError, match=f"Use --protocol={own}"):
        References(saved_anew, PROTOCOLS[other])


IMAGE, CAPTION = {"name": "A_0", "id": 1}, {"image_id": 1, "caption": "yes"}


@pytest.mark.parametrize(
    ("images", "annotations", "message"),
    [
        (None, [CAPTION], 'a list called "images"'),
        ([], [], "holds no references"),
        ([IMAGE], [CAPTION, {"image_id": 1}], 'entry 2 of "annotations" needs'),
        ([IMAGE | {"name": "A"}], [CAPTION], "'A' must be VIDEO_TURN"),
        ([IMAGE, IMAGE], [CAPTION], "video A, turn 1: .* twice"),
        ([IMAGE, {"name": "B_0", "id": 1}], [CAPTION], "video B, turn 1: .* no captions"),
        ([IMAGE], [CAPTION, CAPTION | {"image_id": 2}], "the id 2 has captions, but"),
        ([IMAGE], [CAPTION | {"caption": "a " * 501}], "video A, turn 1: .* 500 words"),
    ],
)
def test_a_malformed_coco_file_is_refused(write_json, images, annotations, message):
    with pytest.raises(UserError, match=message):
        References(write_json({"images": images, "annotations": annotations}), PROTOCOLS["dstc7"])
