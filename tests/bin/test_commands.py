import importlib.metadata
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
