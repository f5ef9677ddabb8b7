import random

import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.scoring.evaluation import score_files
from t2t_avsd.scoring.protocols import PROTOCOLS

PYTHON_METRICS = ["bleu", "rouge_l", "cider"]


def bleu_1(hypotheses, references, protocol, **options):
    evaluation = score_files([hypotheses], references, protocol, ["bleu"], **options)
    return pytest.approx(evaluation.systems[0].scores["Bleu_1"])


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("nlgeval", 4 / 8),  # Of: no , i cannot see a cat ?
        ("prototype_nlgeval", 2 / 4),  # no cannot see cat
        ("prototype", 3 / 5),  # no can not see cat
        ("dstc7", 3 / 5),
        ("dstc8", 4 / 7),  # no i can not see a cat
        ("dstc10", 4 / 7),
    ],
)
def test_each_protocol_counts_its_own_tokens(dialogue_file, protocol, expected):
    hypotheses = dialogue_file(("A", "no , i cannot see a cat ?"))
    references = dialogue_file(("A", "well , i cannot see"))
    assert bleu_1(hypotheses, references, protocol) == expected


def test_dstc7_keeps_the_stop_words_of_coco_references_alone(dialogue_file, coco_file):
    answer = dialogue_file(("A", "a man"))
    assert bleu_1(answer, answer, "dstc7") == 1
    assert bleu_1(answer, coco_file(A_0=["a man"]), "dstc7") == 0.36787944  # Half as long: 1 / e.


def test_dstc7_deletes_tokens_of_one_byte():
    assert PROTOCOLS["dstc7"].without_stop_words("a é 2 ? yes, ab") == "é yes, ab"
    assert PROTOCOLS["dstc8"].without_stop_words("a , 2 ? yes, . ..") == "a 2 ? yes, .."


@pytest.mark.parametrize("protocol", ["nlgeval", "prototype_nlgeval", "dstc8"])
def test_typed_references_score_as_their_tokenised_form(dialogue_file, protocol):
    typed = dialogue_file(("A", "No, he doesn’t."))
    for answer in ("no , he doesn 't .", "No, he doesn't."):
        evaluation = score_files([dialogue_file(("A", answer))], typed, protocol, ["rouge_l"])
        assert evaluation.systems[0].scores == {"ROUGE_L": 1}
        assert evaluation.tokenized


def test_official_references_leave_answers_as_they_are_unless_asked(dialogue_file):
    official, typed = dialogue_file(("A", "yes , he is .")), dialogue_file(("A", "Yes, he is."))
    as_given = score_files([typed], official, "nlgeval", ["rouge_l"])
    assert as_given.systems[0].scores["ROUGE_L"] < 0.3
    assert "--tokenize" in as_given.notes[0]
    assert bleu_1(typed, official, "nlgeval", tokenize=True) == 1
    assert bleu_1(official, typed, "nlgeval", tokenize=False) == 1 / 5


def test_an_accent_is_the_same_however_it_is_saved(dialogue_file):
    files = [
        dialogue_file(("A", dict.fromkeys(["question", "answer"], f"caf{e}")))
        for e in ("\u00e9", "e\u0301")
    ]
    assert bleu_1(*files, "nlgeval") == 1


def test_shuffling_changes_no_bit_of_scores_or_intervals(dialogue_file):
    rng = random.Random(0)
    files = [
        [(f"V{i}", *(" ".join(rng.choices("abcdef", k=6)) for _ in range(3))) for i in range(30)]
        for _ in range(3)
    ]

    def result():
        references, *hypotheses = (dialogue_file(*rng.sample(own, len(own))) for own in files)
        evaluation = score_files(hypotheses, references, "nlgeval", PYTHON_METRICS)
        return [system.scores for system in evaluation.systems], evaluation.compare(100)

    assert result() == result()


def test_dstc10_scores_the_last_turns_evidence(dialogue_file):
    def file(answer, *spans):
        history = {"answer": "earlier", "reason": [{"timestamp": [50, 60]}]}
        last = {"answer": answer, "reason": [{"timestamp": span} for span in spans]}
        return dialogue_file(("A", history, last))

    references = file(["yes", "he does"], [0, 10])
    systems = [file("yes", [0, 4], [4, 10]), file("yes"), file("yes", [0, 10])]
    evaluation = score_files(systems, references, "dstc10", ["iou"])
    scores = [score for system in evaluation.systems for score in system.scores.values()]
    assert scores == pytest.approx([0.6, 1, 0, 0, 1, 1])
    assert evaluation.references_per_answer == 2
    [note] = evaluation.notes
    assert f"{systems[2]} are copies" in note


@pytest.mark.parametrize(
    ("protocol", "metrics", "message"),
    [
        ("dstc_8", None, "Did you mean 'dstc8'"),
        ("dstc7", ["iou"], "belongs to the protocol dstc10"),
        ("dstc10", None, "gives no evidence times"),
        ("nlgeval", ["rouge"], "Did you mean 'rouge_l'"),
    ],
)
def test_bad_requests_are_refused(dialogue_file, protocol, metrics, message):
    file = dialogue_file(("A", "yes"))
    with pytest.raises(UserError, match=message):
        score_files([file], file, protocol, metrics)


def test_scores_of_zero_never_differ_significantly(dialogue_file):
    references, *systems = (
        dialogue_file(*((f"V{i}", answer) for i in range(20)))
        for answer in ("one two three four", "no no no no", "one no no no")
    )
    bleu_4 = score_files(systems, references, "nlgeval", ["bleu"]).compare(100)[1]["Bleu_4"]
    assert f"{100 * bleu_4.score:.2f}" == "0.00" and not bleu_4.is_significant


def test_a_lone_answers_cider_and_empty_answers_are_noted(dialogue_file):
    files = [dialogue_file(("A", ""))], dialogue_file(("A", "yes"))
    single, empty = score_files(*files, "nlgeval", ["cider"]).notes
    assert "single answer" in single and empty.endswith("1 of 1.")


def test_the_other_scores_outlive_java(dialogue_file, monkeypatch):
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx1k")
    file = dialogue_file(("A", "yes"))
    evaluation = score_files([file], file, "nlgeval", ["meteor", "rouge_l"])
    assert evaluation.systems[0].scores == {"ROUGE_L": 1}
    assert "METEOR is absent" in evaluation.notes[0] and "heap" in evaluation.notes[0]
    with pytest.raises(ChildProcessError):
        score_files([file], file, "nlgeval", ["meteor"])
