import importlib.metadata
import json
import os

import pytest

NAMES = [
    script.name.removeprefix("t2t-avsd-")
    for script in importlib.metadata.distribution("t2t-avsd").entry_points
]


@pytest.mark.parametrize("name", NAMES)
def test_help_imports_nothing_heavy(command, name):
    result = command(name, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"Usage: t2t-avsd-{name}" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "absl" in imported and not imported & {"tensorflow", "keras", "nltk", "matplotlib"}


def test_an_unknown_flag_names_the_nearest(command):
    assert "Did you mean '--train_steps'?" in command("trainer", "--trian_steps=1", status=1).stderr
    assert "Unexpected argument 'toy'" in command("trainer", "toy", status=1).stderr


def test_a_flag_that_would_be_ignored_is_refused(command, toy_run, tmp_path):
    flags = f"--output_dir={toy_run}", f"--decode_to_file={tmp_path / 'out'}", "--features_dir=x"
    assert "--features_dir has no use with" in command("decoder", *flags, status=1).stderr


def test_registry_help_lists_a_users_plugins_too(command, plugins):
    listed = command("trainer", "--registry_help", f"--t2t_usr_dir={plugins}").stdout.split()
    assert {"toy", "question_guided", "question_guided_base", "motion", "bigram"} < set(listed)


def test_the_decoder_records_its_settings_and_spares_the_run(
    command, train_bigram, plugins, tmp_path
):
    train_bigram()
    flags = "--output_dir=~/run", f"--t2t_usr_dir={plugins}"
    settings = "--decode_hparams=beam_size=2", "--decode_hparams=max_length=3"
    home = os.environ | {"HOME": str(tmp_path)}
    command("decoder", *flags, *settings, "--decode_to_file=~/out.json", env=home)
    record = json.loads((tmp_path / "out.json.record").read_text())
    assert record["step"] == 12
    assert {"beam_size": 2, "max_length": 3}.items() < record["decode_hparams"].items()
    onto_run = "--decode_to_file=~/run/hparams.json", "--overwrite"
    assert "one of its inputs" in command("decoder", *flags, *onto_run, env=home, status=1).stderr


def test_a_plot_never_replaces_a_persons_figure(command, tmp_path):
    (tmp_path / "figure.svg").write_text("drawn")
    flags = f"--output_dir={tmp_path}", f"--plot_to_file={tmp_path / 'figure.svg'}"
    assert "--overwrite" in command("plot", *flags, status=1).stderr
