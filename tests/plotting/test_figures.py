import json
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.errors import UserError
from t2t_avsd.plotting import subject
from t2t_avsd.plotting.attention import attention_figure
from t2t_avsd.plotting.canvas import file_format, rendered
from t2t_avsd.plotting.curves import curves_figure, read_histories
from t2t_avsd.plotting.evidence import evidence_figure, measure_shares
from t2t_avsd.plotting.film_strip import FilmStrip
from t2t_avsd.plotting.gates import gates_figure, inspect_topics
from t2t_avsd.plotting.inspection import Inspection, inspect
from t2t_avsd.plotting.topics import choose_questions, read_topics
from t2t_avsd.problems.toy import clip
from t2t_avsd.runs.run import Run
from t2t_avsd.video.encoding import write_video

FORMULA = r"$\nonsense{$"  # Drawing this as mathtext raises an error.
SEEN = Inspection(
    Turn(FORMULA, evidence=((0.5, 1.0),)),
    [FORMULA, "<eos>"],
    FORMULA,
    np.array([[0.1, 0.7, 0.1, 0.1], [0.25] * 4], np.float32),
    np.linspace(0, 1, 6),
    rate=2.0,
)


@pytest.fixture(scope="module")
def toy(toy_run):
    run = Run.open(toy_run)
    return run.answerer(), run.dataset()


def test_a_share_is_the_weight_on_the_true_segments_frames():
    shares = measure_shares([SEEN, replace(SEEN, turn=Turn("no evidence"))])
    assert (shares.turns, shares.overall.chance) == (1, 0.25)
    assert shares.overall.inside == pytest.approx((0.7 + 0.25) / 2)
    assert shares.by_word[FORMULA].inside == pytest.approx(0.7)
    with pytest.raises(UserError, match="frame rate"):
        measure_shares([replace(SEEN, rate=None)])


def test_the_toy_model_attends_to_the_true_segments(toy):
    answerer, dataset = toy
    shares = measure_shares(inspect(answerer, dataset.read("validation", ["appearance"])))
    assert shares.turns == 519
    assert shares.overall.inside > 3 * shares.overall.chance > 0.6


def test_figure_3_is_drawn_by_the_command(command, toy_run, tmp_path):
    result = command("plot", f"--output_dir={toy_run}", f"--plot_to_file={tmp_path / 'f.svg'}")
    assert "toy_test_0000" in result.stderr
    drawn = (tmp_path / "f.svg").read_text()
    assert "What colours are the cross and the star?" in drawn
    assert drawn.count("<image") == 3  # The weights, their scale, and a film strip.


def test_a_film_strip_is_that_of_the_dialogues_own_clip(toy):
    _, dataset = toy
    example, strip = subject.from_dataset(dataset, ["appearance"], "toy_test_0001", None)
    own = FilmStrip.of_pictures(clip("toy_test_0001").pictures(384), 24)
    np.testing.assert_array_equal(strip.stills, own.stills)
    assert strip.seconds == len(example.frames["appearance"]) / 4
    assert subject.from_dataset(dataset, ["appearance"], "toy_train_0001", None)[1] is None
    with pytest.raises(UserError, match="has turns 1 to"):
        subject.asking(example, None, 99)
    with pytest.raises(UserError, match="No split"):
        subject.from_dataset(dataset, ["appearance"], "nothing", None)


def test_a_files_stills_keep_their_shape_and_their_time(tmp_path):
    pictures = (np.full((32, 64, 3), 2 * n, np.uint8) for n in range(120))
    write_video(pictures, tmp_path / "fade.mp4", 20)
    strip = FilmStrip.of_file(tmp_path / "fade.mp4")
    assert strip.seconds == pytest.approx(6)
    assert {still.shape for still in strip.stills} == {(180, 360, 3)}
    np.testing.assert_allclose([s.mean() for s in strip.stills], range(20, 240, 40), atol=5)


def test_each_row_of_figure_4_is_its_questions_gate(toy):
    answerer, dataset = toy
    topics = read_topics(Path(__file__).parents[2] / "examples" / "toy_topics.json")
    by_topic = inspect_topics(answerer, dataset, "validation", topics, 2)
    for axes, (topic, members) in zip(gates_figure(by_topic).axes, by_topic.items(), strict=False):
        assert axes.get_title("left") == topic
        for label in axes.get_yticklabels():
            assert any(word in label.get_text() for word in topics[topic])
        np.testing.assert_array_equal(axes.images[0].get_array(), [s.gate for s in members])
    with pytest.raises(UserError, match="no gate"):
        gates_figure({"topic": [replace(SEEN, gate=None)]})


def test_topics_match_whole_words_and_never_overlap(tmp_path):
    asked = ["Whose dog?", "who is it ?", "Who's in the room?", "Who ran?", "who ran ?"]
    dialogues = [Dialogue("v", tuple(map(Turn, asked)))]
    file = tmp_path / "topics.json"
    file.write_text(json.dumps({"People": ["WHO"], "Place": ["the room"]}), encoding="utf-16")
    assert choose_questions(dialogues, read_topics(file), 5) == {"People": [(0, 3), (0, 1)]}
    for text in ("People: who", "[]", '{"People": "who"}', '{"People": [""]}'):
        file.write_text(text)
        with pytest.raises(UserError, match="Expected"):
            read_topics(file)


def test_curves_have_a_line_for_each_seed(tmp_path):
    lines = [{"step": n, "turns": 9 * n, "seconds": n / 2, "loss": 1 / n} for n in (1, 2)]
    lines[1]["Bleu_4"] = 0.25
    for run in ("_a/seed_0", "_a/seed_1", "b/seed_0"):
        (tmp_path / run).mkdir(parents=True)
        text = "".join(json.dumps(line) + "\n" for line in lines) + '{"step": 3, "tu'
        (tmp_path / run / "history.jsonl").write_text(text)
    figure = curves_figure(read_histories([tmp_path]), "turns")
    loss, bleu = figure.axes
    assert [line.get_xydata().tolist() for line in loss.lines] == [[[9, 1], [18, 0.5]]] * 3
    assert bleu.lines[0].get_xydata().tolist() == [[18, 25]]
    assert [text.get_text() for text in figure.legends[0].texts] == ["_a", "b"]
    with pytest.raises(UserError, match=r"no history\.jsonl"):
        read_histories([tmp_path / "c"])


def test_text_stays_text_in_every_figure_and_format(tmp_path):
    history = [{"step": 1, "turns": 1, "seconds": 1, "loss": 1}]
    with matplotlib.rc_context({"text.usetex": True}):
        for figure, name, start in [
            (attention_figure(SEEN), "a.png", b"\x89PNG"),
            (gates_figure({FORMULA: [SEEN]}), "b.PDF", b"%PDF"),
            (evidence_figure(measure_shares([SEEN])), "c.svg", b"<?xml"),
            (curves_figure({FORMULA: [history]}), "d.svg", b"<?xml"),
        ]:
            assert rendered(figure, file_format(tmp_path / name)).startswith(start)
    with pytest.raises(UserError, match="must end in"):
        file_format(tmp_path / "e.jpg")
