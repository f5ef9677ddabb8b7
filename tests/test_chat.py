import re

import numpy as np
import pytest

import t2t_avsd
from t2t_avsd.problems import toy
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
