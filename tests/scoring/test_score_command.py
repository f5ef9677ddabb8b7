import json
import os

import pytest

REFERENCES = [("A", "he is in the kitchen", "yes"), ("B", "she holds a cup", "no")]


@pytest.fixture
def files(dialogue_file):
    guesses = dialogue_file(("B", "she holds a cup", "yes"), ("A", "he is in the hall", "yes"))
    return guesses, dialogue_file(*REFERENCES)


@pytest.fixture
def score(command, files):
    def run(hypotheses, *flags, **options):
        common = [f"--references={files[1]}", "--metrics=bleu", "--metrics=ROUGE-L"]
        common += ["--protocol=nlgeval"] * (not any("--protocol" in flag for flag in flags))
        return command("score", f"--hypotheses={hypotheses}", *common, *flags, **options)

    return run


def test_json_and_per_answer_scores_need_no_tensorflow_and_no_system_java(score, files, tmp_path):
    destination = tmp_path / "scores" / "answers.jsonl"
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PATH": ""}
    flags = ["--json", "--protocol=prototype", f"--per_answer_file={destination}"]
    result = score(files[0], *flags, env=environment)
    assert "pycocoevalcap" in result.stderr
    assert "tensorflow" not in result.stderr
    printed = json.loads(result.stdout)
    assert (printed["protocol"], printed["references_per_answer"]) == ("prototype", 1)
    assert printed["reference_file"] == str(files[1])
    assert printed["Bleu_1"] == pytest.approx(8 / 10)
    lines = [json.loads(line) for line in destination.read_text().splitlines()]
    assert [
        (line["image_id"], line["turn"], line["answer"], line["ROUGE_L"]) for line in lines
    ] == [
        ("A", 1, "he is in the hall", pytest.approx(0.8)),
        ("A", 2, "yes", 1),
        ("B", 1, "she holds a cup", 1),
        ("B", 2, "yes", 0),
    ]


def test_the_table_names_its_protocol_and_uses_the_papers_scale(score, files, tmp_path):
    renamed = files[0].rename(tmp_path / "layers=2,width=512.json")
    lines = score(renamed).stdout.splitlines()
    assert lines[0] == "Protocol nlgeval: 4 answers, 1 reference per answer"
    assert lines[1] == f"References: {files[1]}"
    assert lines[-1].split() == ["ROUGE-L", "70.00"]


def test_several_systems_are_compared(score, files):
    both = ",".join(map(str, files))
    [row] = [line for line in score(both).stdout.splitlines() if line.startswith("ROUGE-L")]
    expected = "ROUGE-L 70.00 [50.00, 90.00] 100.00 [100.00, 100.00] +30.00 [+10.00, +50.00] *"
    assert row.split() == expected.split()
    second = json.loads(score(both, "--json").stdout)["systems"][1]
    assert (second["hypotheses"], second["ROUGE_L"]) == (str(files[1]), 1)
    assert second["bootstrap"]["ROUGE_L"]["difference_interval"] == pytest.approx([0.1, 0.5])


def test_errors_are_plain_and_lose_nothing(score, files):
    before = files[0].read_text()
    assert "would overwrite" in score(files[0], f"--per_answer_file={files[0]}", status=1).stderr
    assert files[0].read_text() == before
    assert "Cannot read missing.json" in score("missing.json", status=1).stderr
    assert "--protocol is required" in score(files[0], "--protocol=", status=1).stderr


def test_per_answer_scores_replace_only_their_like(score, files, tmp_path):
    (tmp_path / "mine").write_text("typed")
    flag = f"--per_answer_file={tmp_path / 'mine'}"
    assert "--overwrite" in score(files[0], flag, status=1).stderr
    score(files[0], flag, "--overwrite")
    score(files[0], flag)
    score(files[0], f"--per_answer_file={files[1]}", "--overwrite", status=1)


def test_references_can_come_from_a_pipe(command, files):
    flags = f"--hypotheses={files[0]}", "--protocol=nlgeval", "--metrics=rouge_l"
    result = command("score", *flags, "--references=/dev/stdin", input=files[1].read_text())
    assert "70.00" in result.stdout
