import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.data.feature_files import write_stream_description
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.decoding.record import answered_turns
from t2t_avsd.errors import UserError
from t2t_avsd.submissions.files import decode_file, decode_split
from tests.samples import WORDS, small_model


@pytest.fixture(scope="module")
def answerer():
    return Answerer(small_model(), DecodeHParams(max_length=3, return_beams=True))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "answers.json"


def test_a_split_and_its_file_get_the_same_answers(answerer, small_files, small_data, out):
    decode_split(answerer, Dataset.open("custom", small_data), "train", out)
    from_split = read_dialogues(out)
    decode_file(answerer, small_files / "train_set.json", small_files, out)
    assert read_dialogues(out) == from_split != read_dialogues(small_files / "train_set.json")
    lines = map(json.loads, out.with_suffix(".beams.jsonl").read_text().splitlines())
    best = [line["beams"][0]["answer"] for line in lines]
    assert best == [turn.answer for dialogue in from_split for turn in dialogue.turns]


def test_a_submission_changes_the_placeholders_alone(answerer, small_files, out, tmp_path):
    turns = [
        {"question": "A, b?", "answer": "C.", "x": 1},
        {"question": "d", "answer": "__UNDISCLOSED__"},
    ]
    document = {"dialogs": [{"image_id": "test0", "dialog": turns, "y": [2]}], "version": "7"}
    (tmp_path / "test.json").write_text(json.dumps(document))
    assert decode_file(answerer, tmp_path / "test.json", small_files, out) == 1
    submission = json.loads(out.read_text())
    answer = submission["dialogs"][0]["dialog"][1]["answer"]
    assert set(answer.split()) <= set(WORDS[2:])
    turns[1]["answer"] = answer
    assert submission == document


def test_dialogues_with_nothing_to_answer_never_make_a_batch(answerer, small_files, out, tmp_path):
    asked, told = ({"question": "a", "answer": text} for text in ("__UNDISCLOSED__", "b"))
    rows = [[told], *[[asked] * 3] * 27, [told]]
    dialogues = [{"image_id": "test0", "dialog": turns} for turns in rows]
    (tmp_path / "test.json").write_text(json.dumps(dialogues))
    assert decode_file(answerer, tmp_path / "test.json", small_files, out) == 81


def test_the_answers_never_overwrite_their_questions(answerer, small_files, out):
    shutil.copy(small_files / "test_set.json", out)
    with pytest.raises(UserError, match="would overwrite"):
        decode_file(answerer, out, small_files, out)


def test_another_extractors_features_are_refused(answerer, small_files, out, tmp_path):
    shutil.copytree(small_files / "rgb", tmp_path / "rgb")
    write_stream_description(tmp_path / "rgb", Stream("rgb", 5, 4.0, "motion"))
    with pytest.raises(UserError, match="from the extractor 'motion'"):
        decode_file(answerer, small_files / "test_set.json", tmp_path, out)
    assert not out.exists()


def test_every_real_dialogue_file_decodes(answerer, real_data, out, tmp_path):
    (tmp_path / "rgb").mkdir()
    np.save(tmp_path / "frames.npy", np.ones((2, 5)))
    greedy = Answerer(answerer.model, DecodeHParams(beam_size=1, max_length=1, batch_size=800))
    paths = sorted((real_data / "avsd").glob("*.json"))
    assert len(paths) == 9
    for path in paths:
        before = read_dialogues(path)
        for link in {tmp_path / "rgb" / f"{dialogue.video_id}.npy" for dialogue in before}:
            if not link.exists():
                link.symlink_to(tmp_path / "frames.npy")
        decode_file(greedy, path, tmp_path, out)
        for old, new in zip(before, read_dialogues(out), strict=True):
            for asked, answered in zip(old.turns, new.turns, strict=True):
                assert answered.question == asked.question
                assert answered.answer in (WORDS[2:] if asked.is_target else asked.answers)


def test_no_output_replaces_a_file_of_the_users(answerer, small_data, out, tmp_path):
    dataset, true = Dataset.open("custom", small_data), tmp_path / "true.json"
    for path in (out, true, tmp_path / "answers.beams.jsonl", tmp_path / "answers.json.record"):
        path.write_text("typed")
        with pytest.raises(UserError, match=f"{path.name} was not written by"):
            decode_split(answerer, dataset, "test", out, references=true)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["typed"]
        path.unlink()
    out.write_text("typed")
    for overwrite in (True, False):
        decode_split(answerer, dataset, "test", out, references=true, overwrite=overwrite)
    with pytest.raises(UserError, match="was not written by"):
        decode_split(answerer, dataset, "test", true)
    with pytest.raises(UserError, match="both write"):
        decode_split(answerer, dataset, "test", out, references=out)


def test_overwrite_spares_a_datasets_sources(answerer, small_files, small_data, out, tmp_path):
    dataset = Dataset.open("custom", small_data)
    source = Path(shutil.copy(small_files / "train_set.json", tmp_path))
    for path, references in [(source, None), (out, source)]:
        with pytest.raises(UserError, match="one of its inputs"):
            decode_split(answerer, dataset, "test", path, references=references, overwrite=True)
    for _ in range(2):  # A copy under the source's name is still the decoder's own.
        decode_split(answerer, dataset, "test", out, references=tmp_path / "test_set.json")


def test_a_destination_is_checked_before_decoding(answerer, small_files, tmp_path, monkeypatch):
    monkeypatch.setattr(answerer, "answer_all", None)
    with pytest.raises(UserError, match="it is a folder"):
        decode_file(answerer, small_files / "test_set.json", small_files, tmp_path)


def test_a_piped_file_is_answered_and_its_turns_recorded(answerer, small_files, out):
    turns = [{"question": "a", "answer": text} for text in ("b", "__UNDISCLOSED__", "c")]
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        json.dump({"image_id": "test0", "dialog": turns}, pipe)
    assert decode_file(answerer, Path(f"/dev/fd/{reader}"), small_files, out) == 1
    os.close(reader)
    assert answered_turns(out, read_dialogues(out)) == [{2}]


def test_an_input_that_the_model_was_trained_with_is_needed(
    small_files, out, tmp_path, monkeypatch, capsys
):
    model = small_model(
        "use_caption=true", None, "hierarchical_attention_base", "hierarchical_attention"
    )
    answerer, second = Answerer(model, DecodeHParams()), model.streams[1].name
    monkeypatch.setattr(answerer, "answer_all", lambda examples: 1 / 0)
    files = shutil.copytree(small_files, tmp_path / "files")
    source = files / "test_set.json"
    document = json.loads(source.read_text())

    def decode(**options):
        source.write_text(json.dumps(document))
        with pytest.raises(ZeroDivisionError):  # Every check has passed.
            decode_file(answerer, source, files, out, **options)
        return capsys.readouterr().err

    assert decode() == ""
    del document["dialogs"][0]["caption"]
    np.save(files / second / "test0.npy", np.zeros(0))
    notes = decode()
    assert "1 of 2 videos lack captions" in notes and f"1 of 2 videos lack {second}" in notes
    (files / second / "test1.npy").unlink()
    with pytest.raises(UserError, match=f"trained with {second} features"):
        decode()
    assert f"2 of 2 videos lack {second}" in decode(optional_streams=[second])
    del document["dialogs"][1]["caption"]
    with pytest.raises(UserError, match="trained with captions"):
        decode(optional_streams=[second])


def test_a_file_is_answered_whole_with_a_count_of_unknown_words(answerer, small_files, out, capsys):
    turns = [{"question": text, "answer": "b"} for text in ("a?", "a zebra?", "星")]
    source = out.with_name("source.json")
    source.write_text(json.dumps({"image_id": "test0", "dialog": turns}))
    assert decode_file(answerer, source, small_files, out) == 3
    assert "2 of 3 questions have words that the model does not know" in capsys.readouterr().err
