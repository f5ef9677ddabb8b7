import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.runs.averaging import average_checkpoints
from t2t_avsd.runs.run import Run


def test_an_average_replaces_an_earlier_one_and_nothing_else(train_bigram, tmp_path):
    run, mean = tmp_path / "run", tmp_path / "mean"
    train_bigram(train_steps=8)
    average_checkpoints(run, mean, n=2)
    (mean / "notes.txt").write_text("mine")
    train_bigram(train_steps=12)
    for _ in range(2):
        assert average_checkpoints(run, mean, n=2) == [8, 12]
    assert Run.open(mean).checkpoints.steps() == [12]
    assert (mean / "notes.txt").read_text() == "mine"

    (mean / "hparams.json").write_text("edited")
    with pytest.raises(UserError, match="--overwrite"):
        average_checkpoints(run, mean, n=2)
    average_checkpoints(run, mean, n=2, overwrite=True)
    for source, message in [(run, "is the run to average"), (mean, "another run's")]:
        with pytest.raises(UserError, match=message):
            average_checkpoints(source, run, n=2, overwrite=True)
