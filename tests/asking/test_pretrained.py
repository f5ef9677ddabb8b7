"""`question_guided_vlm` through the Python API."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import t2t_avsd
from t2t_avsd import extractors
from t2t_avsd.asking.assistant import Query
from t2t_avsd.models.vlm import footage
from t2t_avsd.pretrained.hub import ModelFiles
from t2t_avsd.problems import toy
from t2t_avsd.video.encoding import write_video
from t2t_avsd.video.stream_folder import StreamFolder
from tests import tiny_vlm

QUESTIONS = ["What colour is the star?", "Is it big?", "What happens?", "Where is the square?"]


def said(answer):
    return answer.text, pytest.approx(answer.score, abs=1e-4), answer.evidence, answer.frame_times


@pytest.mark.parametrize("name", ["a", "long"])
def test_an_answer_from_the_cache_equals_one_computed_afresh(tiny_assistant, clips, name):
    chat = tiny_assistant.open(clips / f"{name}.mp4")
    answers = [chat.ask(question) for question in QUESTIONS]
    for turn, (question, answer) in enumerate(zip(QUESTIONS, answers, strict=True)):
        # A video that is opened anew shares no picture and no prompt with the first.
        fresh = tiny_assistant.open(clips / f"{name}.mp4", chat.history[: 2 * turn])
        assert said(fresh.ask(question)) == said(answer)
    assert answer.frame_attention.shape == (len(answer.question_tokens), chat.video.rows)
    assert len({answer.score for answer in answers}) == len(answers)


def test_the_answer_depends_on_the_video_and_the_instruction(tiny_assistant, clips):
    cases = [("a", ""), ("b", ""), ("a", "Be brief.")]

    def score(case):
        chat = tiny_assistant.open(clips / f"{case[0]}.mp4", instruction=case[1])
        return chat.ask(QUESTIONS[0]).score

    alone = list(map(score, cases))
    assert len(set(alone)) == 3
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(score, cases * 2)) == pytest.approx(alone * 2, abs=1e-4)


def test_a_choice_is_the_likeliest_candidate_with_its_questions_evidence(tiny_assistant, clips):
    chat, candidates = tiny_assistant.open(clips / "long.mp4"), ["It is red.", "No", "A star"]
    query = Query(chat.video, QUESTIONS[0])
    [choice] = tiny_assistant.choose([query], [candidates])
    alone = [tiny_assistant.likelihoods([query], [[text]])[0][0].loss for text in candidates]
    assert list(choice.ranking) == np.argsort(alone).tolist()
    assert choice.answer.text == candidates[np.argmin(alone)]
    assert choice.answer.evidence == chat.ask(QUESTIONS[0]).evidence


def test_an_answer_about_sound_says_that_it_is_a_guess(tiny_assistant, clips):
    chat = tiny_assistant.open(clips / "a.mp4")
    for question, is_guess in ("What does she say?", True), ("What else can you say?", False):
        assert any("cannot hear" in note for note in chat.ask(question).warnings) == is_guess


def test_things_are_counted_in_one_frame(tiny_assistant, clips):
    chat = tiny_assistant.open(clips / "a.mp4")
    questions = ["How many stars?", "How many times does it move?", "How many are there?"]
    assert [len(chat.ask(question).frame_times) for question in questions] == [1, 4, 1]


def test_a_stream_comes_in_pieces_and_can_be_abandoned(tiny_assistant, clips):
    chat, other = (tiny_assistant.open(clips / "a.mp4") for _ in range(2))
    abandoned = chat.stream(QUESTIONS[1])
    next(abandoned)
    counts = []
    for question in QUESTIONS:
        pieces = list(chat.stream(question))
        assert "".join(pieces) == other.ask(question).text == chat.answers[-1].text
        counts.append(len(pieces))
    assert max(counts) > 2 and chat.history == other.history


def test_a_conversation_that_outgrows_the_reader_lets_go_and_then_says_so(clips, tmp_path):
    tiny_vlm.write_weights_dir(tmp_path, positions=600)
    chat = tiny_vlm.load(tmp_path).open(clips / "long.mp4")
    with pytest.raises(t2t_avsd.UserError, match="outgrown the reader"):
        for turn in range(30):
            chat.ask(f"At {turn % 3}:{turn + 10}?")
    let_go = [any("let go" in note for note in answer.warnings) for answer in chat.answers]
    assert not let_go[0] and let_go[-1]
    assert all(answer.frame_times for answer in chat.answers)


def test_a_saved_index_is_reused(tiny_assistant, tiny_weights, clips, tmp_path, monkeypatch):
    clip, features = Path(shutil.copy(clips / "long.mp4", tmp_path)), tmp_path / "features"
    expected = said(tiny_assistant.open(clip).ask(QUESTIONS[0]))
    with pytest.raises(t2t_avsd.UserError, match="holds no index"):
        tiny_assistant.open(clip, features_dir=features)
    StreamFolder(features, extractors.create(f"index:{tiny_vlm.GUIDE}", tiny_weights)).fill([clip])
    assert tiny_assistant.open(clips / "a.mp4", features_dir=features).video.rows == 4
    dense = extractors.create(f"hf:{tiny_vlm.GUIDE}", tiny_weights / tiny_vlm.GUIDE)
    StreamFolder(tmp_path / "dense", dense).fill([clip])

    monkeypatch.setattr(footage, "clip_features", None)
    assert said(tiny_assistant.open(clip, features_dir=features).ask(QUESTIONS[0])) == expected
    assert tiny_assistant.open(clip, features_dir=tmp_path / "dense").video.rows == 100
    shutil.copy(clips / "b.mp4", clip)
    with pytest.raises(t2t_avsd.UserError, match="made from another video"):
        tiny_assistant.open(clip, features_dir=features)


def test_a_picture_that_stays_is_indexed_once(tiny_assistant, monkeypatch):
    index, random = tiny_assistant.index, np.random.default_rng(0)
    still = random.integers(0, 250, (*index.picture_size, 3), np.uint8)
    moved = still.copy()
    moved[:4, :4] = 255
    pictures = [still, still + 1, still, moved, moved, still]
    expected = [
        index.extract([picture])[0] for picture in (still, still, still, moved, moved, still)
    ]
    encoded, features = [], index._network.features
    monkeypatch.setattr(index._network, "features", lambda b: encoded.extend(b) or features(b))
    np.testing.assert_allclose(index.extract(pictures), expected, atol=1e-5)
    assert len(encoded) == 3


def test_a_changed_file_is_noticed_and_a_pipe_is_kept(tiny_assistant, clips, tmp_path):
    clip = Path(shutil.copy(clips / "a.mp4", tmp_path))
    chat = tiny_assistant.open(clip)
    shutil.copy(clips / "b.mp4", clip)
    with pytest.raises(t2t_avsd.UserError, match="changed or moved"):
        chat.ask("Why?")
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(clip.read_bytes())
    piped = tiny_assistant.open(f"/dev/fd/{reader}")
    os.close(reader)
    assert said(piped.ask("Why?")) == said(tiny_assistant.open(clip).ask("Why?"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda assistant, _: assistant.open(np.ones((3, 12))), "not a ndarray"),
        (lambda assistant, _: assistant.open("absent.mp4"), "absent.mp4: There is no such"),
        (lambda assistant, _: assistant.open(__file__), "not a video"),
        (lambda _, empty: tiny_vlm.load(empty), "me/reader/config.json is missing"),
        (lambda _, empty: tiny_vlm.load(empty, "clip_frames=0"), "clip_frames must be from 1"),
        (lambda *_: t2t_avsd.load("hf:SmolVLM2"), "hf:OWNER/NAME"),
    ],
)
def test_bad_input_is_named(tiny_assistant, tmp_path, call, message):
    with pytest.raises(t2t_avsd.UserError, match=message):
        call(tiny_assistant, tmp_path)


@pytest.mark.slow
def test_the_256m_model_sees_a_toy_clip(tmp_path):
    name = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    try:
        ModelFiles.among(name, None).path("config.json")
    except t2t_avsd.UserError as error:
        pytest.skip(f"Hugging Face is out of reach: {error}")
    # At a tenth of its speed the clip lasts 80 s, and the purple square is there from 45 to 55 s.
    write_video(toy.clip("toy_test_0000").pictures(128, 2), tmp_path / "clip.mp4", 0.2)
    chat = t2t_avsd.load(f"hf:{name}", "max_length=12").open(tmp_path / "clip.mp4")
    answer = chat.ask("What colour is the square?")
    assert "purple" in answer.text.lower()
    start, end = answer.evidence[0]
    assert 45 <= (start + end) / 2 <= 55
