import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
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


def test_installed_from_a_git_url_the_commands_run_the_toy_job(toy_data, tmp_path):
    """pip builds a wheel from the clone, and installs that."""
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    ignored = shutil.ignore_patterns(".*", "demo", "build", "*.egg-info", "__pycache__")
    shutil.copytree(CHECKOUT, source, ignore=ignored)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", source]
    for arguments in ["init"], ["add", "."], ["commit", "--message=Test"]:
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", site, f"git+{source.as_uri()}"], check=True)
    shutil.rmtree(source)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "t2t_avsd"}

    work.mkdir()
    # Without `site`'s start-up, nothing points at the checkout.
    libraries = Path(pytest.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{libraries}"}
    for line in [
        "trainer --problem=toy --model=question_guided --hparams_set=question_guided_tiny "
        f"--data_dir={toy_data} --output_dir=run --train_steps=3 --schedule=train",
        "decoder --output_dir=run --decode_to_file=out.json --references_to_file=true.json "
        "--decode_hparams=max_length=4",
        "score --hypotheses=out.json --references=true.json --protocol=nlgeval --metrics=bleu",
        "exporter --output_dir=run",
    ]:
        name, *flags = line.split()
        program = [sys.executable, "-S", site / "bin" / f"t2t-avsd-{name}"]
        subprocess.run([*program, *flags], cwd=work, env=environment, check=True)
    assert (work / "run/export/saved_model.pb").exists()
