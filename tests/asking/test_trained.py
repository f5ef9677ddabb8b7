import re

import numpy as np
import pytest

import t2t_avsd
from t2t_avsd.asking.assistant import NamedVideo
from t2t_avsd.asking.features import FeatureReader
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.problems import toy
from t2t_avsd.runs.run import Run
from t2t_avsd.submissions.files import decode_split
from t2t_avsd.text.tokenizer import detokenize
from t2t_avsd.video.encoding import write_video

VIDEO = "toy_test_0003"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    write_video(toy.clip(VIDEO).pictures(128, 12), path, 12)
    return path


@pytest.fixture(scope="module")
def assistant(toy_export):
    return t2t_avsd.load(toy_export)


def test_a_chat_about_a_clip_remembers_its_own_turns(assistant, clip):
    chat = assistant.open(clip)
    for turn in toy.dialogue(VIDEO).turns:
        answer = chat.ask(detokenize(turn.question))
        assert answer.tokens == turn.answer
        assert answer.question_tokens == [*turn.question.split(), "<eos>"]
        np.testing.assert_allclose(answer.frame_attention.sum(1), 1, atol=1e-5)
    assert str(answer) == turn.answer.capitalize().replace(" .", ".")


def test_the_terminal_chats_with_a_run_and_shows_no_log_noise(command, toy_run, clip):
    turns = toy.dialogue(VIDEO).turns
    typed = "".join(f"{detokenize(turn.question)}\n\n" for turn in turns)
    flags = f"--output_dir={toy_run}", "--decode_interactive", f"--video={clip}"
    result = command("decoder", *flags, input=typed)
    assert result.stdout.splitlines() == [detokenize(turn.answer) for turn in turns]
    assert re.fullmatch(r"Using \S+best.npz, from step \d+ of \d+.\n", result.stderr)


@pytest.mark.parametrize(
    ("frames", "question", "message"),
    [
        (np.ones((3, 95)), "a", r"Expected \[frames, 96\]"),
        (np.full((3, 96), np.nan), "a", "NaN"),
        (np.ones((3, 96)), " ", "empty"),
        (np.ones((3, 96)), "a " * 501, "over 500 words"),
        (np.ones((3, 96)), "caf\udce9?", "not valid Unicode"),
    ],
)
def test_bad_input_is_named(assistant, frames, question, message):
    with pytest.raises(t2t_avsd.UserError, match=message):
        assistant.open(frames).ask(question)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda assistant: assistant.open([[0.0] * 96]), "not a list"),
        (lambda assistant: assistant.open(None), "not a NoneType"),
        (lambda assistant: assistant.open(np.ones((3, 96))).ask(None), "must be text, not None"),
        (lambda assistant: assistant.open(np.ones((3, 96))).stream(7), "must be text, not 7"),
    ],
)
def test_a_wrong_type_is_the_users_error(assistant, call, message):
    with pytest.raises(t2t_avsd.UserError, match=message):
        call(assistant)


@pytest.mark.parametrize("source", ["toy_run", "toy_export"])
@pytest.mark.slow
def test_an_answer_carries_the_words_that_the_model_does_not_know(request, source, clip):
    chat = t2t_avsd.load(request.getfixturevalue(source)).open(clip)
    assert chat.ask("What colour is the star?").warnings == []
    answer = chat.ask("What colour is the Heart?")
    assert answer.unknown_words == ("heart",) and "heart" in answer.warnings[0]
    for nonsense in ("asdf qwer?", "星は何色ですか"):
        with pytest.raises(t2t_avsd.UserError, match=f"does not know th.*: {nonsense[:4]}"):
            chat.ask(nonsense)
    assert len(chat.history) == 4


def test_a_stream_is_one_piece_and_joins_the_history(assistant, clip):
    chat, question = assistant.open(clip), toy.dialogue(VIDEO).turns[0].question
    assert list(chat.stream(question)) == [assistant.open(clip).ask(question).text]
    assert chat.history == [question, chat.answers[-1].tokens]


def test_a_model_with_no_attention_is_given_none(train_bigram, tmp_path):
    names = {"model": "multi_source_seq2seq", "hparams_set": "multi_source_seq2seq_base"}
    train_bigram(**names, hparams="hidden_size=8,stream=rgb", train_steps=1)
    run = Run.open(tmp_path / "run")
    with pytest.raises(t2t_avsd.UserError, match="does not attend over frames"):
        run.answerer(gives_evidence=True)
    assistant = t2t_avsd.load(run.folder)
    with pytest.raises(t2t_avsd.UserError, match="does not attend over frames"):
        assistant.check_evidence()
    answer = assistant.open(np.ones((3, 5))).ask("a")
    assert answer.frame_attention is None and answer.evidence is None


def test_the_decoder_gives_an_exports_answers_as_its_runs(
    command, toy_run, toy_export, toy_data, tmp_path
):
    run = Run.open(toy_run)
    decode_split(run.answerer(gives_evidence=True), run.dataset(), "test", tmp_path / "run.json")
    flags = f"--export_dir={toy_export}", f"--data_dir={toy_data}", "--eval_use_test_set"
    command("decoder", *flags, "--evidence", f"--decode_to_file={tmp_path / 'export.json'}")
    ours, runs = (
        [turn for dialogue in read_dialogues(tmp_path / name) for turn in dialogue.turns]
        for name in ("export.json", "run.json")
    )
    assert [turn.answer for turn in ours] == [turn.answer for turn in runs]
    assert all(turn.evidence for turn in ours)


def test_a_saved_video_needs_every_stream_but_its_sound(tmp_path):
    (tmp_path / "rgb").mkdir()
    np.save(tmp_path / "rgb/clip.npy", np.ones((3, 5)))
    video, rgb = NamedVideo("clip", None, tmp_path), Stream("rgb", 5)
    assert FeatureReader([rgb, Stream("vggish", 2)], None)(video)["vggish"].shape == (0, 2)
    with pytest.raises(t2t_avsd.UserError, match="no flow features for clip"):
        FeatureReader([rgb, Stream("flow", 2)], None)(video)
