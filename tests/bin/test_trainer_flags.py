import os

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.runs.run import Run


def test_lists_are_merged_and_a_tilde_is_home(command, small_files, plugins, tmp_path):
    home, here = tmp_path / "home", tmp_path / "here"
    home.mkdir()
    here.mkdir()
    options = {"env": os.environ | {"HOME": str(home)}, "cwd": here}
    data = ["--problem=custom", "--data_dir=~/data"]
    streams = ["--streams=rgb", "--streams=audio"]
    command("datagen", *data, *streams, f"--tmp_dir={small_files}", **options)
    assert list(Dataset.open("custom", home / "data").streams) == ["rgb", "audio"]

    model = [f"--t2t_usr_dir={plugins}", "--model=bigram", "--hparams_set=bigram_base"]
    flags = ["--hparams=batch_size=300", "--hparams=dropout=0.05", "--output_dir=~/x"]
    command("trainer", *data, *model, *flags, "--train_steps=1", "--schedule=train", **options)
    hparams = Run.open(home / "x").hparams
    assert (hparams.batch_size, hparams.dropout) == (300, 0.05)
    assert not any(here.iterdir())


def test_the_help_gives_batch_sizes_unit(command):
    text = " ".join(command("trainer", "--help").stdout.split())
    assert "batch_size counts question and answer tokens" in text
