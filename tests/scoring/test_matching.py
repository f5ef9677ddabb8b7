import pytest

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
