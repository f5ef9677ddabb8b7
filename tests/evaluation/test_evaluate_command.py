"""`t2t-avsd-evaluate`, on each kind of model."""

import json
import sys

import pytest

from t2t_avsd.bin import evaluate
from t2t_avsd.export.exporter import export
from t2t_avsd.runs.run import Run
from tests import tiny_vlm


@pytest.fixture
def evaluated(tmp_path, monkeypatch):
    def run(*arguments, outcome="^0$"):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["evaluate", "--bootstrap_samples=100", *arguments])
        with pytest.raises(SystemExit, match=outcome):
            evaluate.run()
        path = tmp_path / "evaluation.json"
        return path.exists() and json.loads(path.read_text())

    return run


def test_a_run_and_its_export_differ_only_in_their_likelihoods(
    evaluated, train_bigram, small_files, tmp_path, capsys
):
    train_bigram()
    export(Run.open(tmp_path / "run"), tmp_path / "export")
    flags = f"--questions={small_files / 'train_set.json'}", f"--features_dir={small_files}"
    run, exported = evaluated(*flags, "--output_dir=run", "export")["overall"]["models"]
    assert all(gap["value"] == 0 for gap in exported["minus"]["first_model"].values())
    assert "Loss" not in exported["scores"]["own"]
    # A bigram model reads the frames, and never the history.
    assert run["minus"]["no_history"]["Loss"]["value"] == pytest.approx(0, abs=1e-5)
    assert abs(run["minus"]["swapped"]["Loss"]["value"]) > 1e-4
    assert "2 minus 1" in capsys.readouterr().out
    assert "gives no likelihoods" in (tmp_path / "evaluation.html").read_text()


def test_a_pretrained_models_report_shows_its_frames(evaluated, tiny_weights, clips, tmp_path):
    (tmp_path / "asked.csv").write_text("video,question,answer\na,What?,star\nb,Why?,square\n")
    model = f"hf:{tiny_vlm.READER}", f"--hparams=guide={tiny_vlm.GUIDE}"
    flags = f"--weights_dir={tiny_weights}", "--decode_hparams=max_length=3", f"--videos={clips}"
    found = evaluated("--questions=asked.csv", *model, *flags)
    assert found["task"] == "short_answers" and len(found["models"]) == 1
    assert found["overall"]["models"][0]["minus"]["swapped"]["Loss"]["value"] != 0
    assert (tmp_path / "evaluation.html").read_text().count("<img") == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --videos, since a pretrained model"),
        (["run", "--report=asked.html", "--overwrite"], "one of its inputs"),
        (["run", "--report=figures.json"], "ends in .html"),
        (["run", "--hparams=guide=a"], "--hparams has no use"),
        (["run"], "run is not a run"),
        ([""], "name is empty"),
    ],
)
def test_bad_flags_are_refused_before_any_work(evaluated, tmp_path, arguments, message):
    (tmp_path / "asked.json").write_text('[{"video": "a", "question": "Who?", "answer": "man"}]')
    assert not evaluated("--questions=asked.json", "--features_dir=.", *arguments, outcome=message)
