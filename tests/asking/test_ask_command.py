import csv
import json
import re

import pytest

from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.text.tokenizer import tokenize

QUESTIONS = ["What colour is the star?", "Is it big?"]


def test_questions_are_one_conversation(command, tiny_flags, tiny_assistant, clips):
    result = command(
        "ask", clips / "long.mp4", *QUESTIONS, "--json", "--instruction=Go.", *tiny_flags
    )
    chat = tiny_assistant.open(clips / "long.mp4", instruction="Go.")
    for line, question in zip(result.stdout.splitlines(), QUESTIONS, strict=True):
        printed, answer = json.loads(line), chat.ask(question)
        assert (printed["question"], printed["answer"]) == (question, answer.text)
        assert printed["score"] == pytest.approx(answer.score, abs=1e-4)
        assert printed["evidence"] == list(map(list, answer.evidence))
    assert result.stderr == ""


def test_an_export_chats_and_says_what_it_does_not_know(command, toy_export, clips):
    typed = "What colour is the star?\n\nWhat colour is the heart?\nasdf qwer\n"
    result = command("ask", f"--export_dir={toy_export}", clips / "a.mp4", input=typed, status=1)
    first, _ = result.stdout.splitlines()
    assert re.fullmatch(r"It is white\.  \(0:00 to 0:0\d.*\)", first)
    assert "Note: The model does not know this word: heart." in result.stderr
    assert "Error: The model does not know these words: asdf, qwer." in result.stderr


def test_a_run_answers_a_table(command, toy_run, clips, tmp_path):
    (tmp_path / "q.csv").write_text(f"video,question\na,{QUESTIONS[0]}\nb,asdf\n")
    flags = f"--questions={tmp_path / 'q.csv'}", f"--videos={clips}", f"--output_dir={toy_run}"
    result = command("ask", *flags, f"--answers={tmp_path / 'a.tsv'}")
    first, second = csv.DictReader((tmp_path / "a.tsv").read_text().splitlines(), delimiter="\t")
    assert first["answer"] == "It is white." and second["answer"]
    assert "1 of 2 questions have words that the model does not know" in result.stderr
    refused = command("ask", *flags, f"--answers={tmp_path / 'q.csv'}", "--overwrite", status=1)
    assert "one of its inputs" in refused.stderr


def test_the_decoder_takes_a_pretrained_model(command, tiny_flags, tiny_assistant, clips, tmp_path):
    turns = [{"question": "a ?", "answer": "b ."}, {"question": "c ?", "answer": "__UNDISCLOSED__"}]
    (tmp_path / "in.json").write_text(json.dumps({"image_id": "b", "dialog": turns}))
    files = (
        f"--decode_from_file={tmp_path / 'in.json'}",
        f"--decode_to_file={tmp_path / 'out.json'}",
    )
    command("decoder", *files, f"--videos={clips}", "--evidence", *tiny_flags)
    expected = tiny_assistant.open(clips / "b.mp4", ["a ?", "b ."]).ask("c ?")
    turn = read_dialogues(tmp_path / "out.json")[0].turns[1]
    assert turn.answer.split() == tokenize(expected.text)
    assert list(turn.evidence) == expected.evidence


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["What is it?"], "There is no video 'What is it?'"),
        ([__file__, "Why?"], "not a video"),
        (["--output_dir=a", "--export_dir=b", "c"], "not both"),
    ],
)
def test_a_mistake_is_refused_before_any_model_is_loaded(command, tmp_path, arguments, message):
    assert message in command("ask", *arguments, f"--weights_dir={tmp_path}", status=1).stderr
