import sys
from pathlib import Path

import pytest

from t2t_avsd.bin.command import Command


@pytest.fixture
def parse(monkeypatch):
    def run(*arguments):
        command = Command("", uses_registry=False, arguments="PATH...")
        command.path("folder", "Text.")
        command.paths("others", "Text.")
        command.merged("hparams", "default=1", "Text.")
        command.integer("steps", 1, "Text.")
        command.boolean("validate", True, "Text.")
        monkeypatch.setattr(sys, "argv", ["command", *arguments])
        with pytest.raises(SystemExit) as stopped:
            command.run(lambda: None)
        return stopped.value.code or command.flags.flag_values_dict()

    return run


def test_a_tilde_is_the_home_folder_in_every_path(parse):
    values = parse("--folder=~/a", "--others=~/b", "--others=./~")
    assert values["folder"] == Path.home() / "a"
    assert values["others"] == [Path.home() / "b", Path("~")]
    assert parse("--folder=")["folder"] is parse()["folder"] is None


def test_a_repeated_list_is_merged(parse):
    assert parse("--hparams=a=1,b=2", "--hparams=", "--hparams", "c=3")["hparams"] == "a=1,b=2,c=3"


@pytest.mark.parametrize(
    "twice", ["--steps=1 --steps=2", "--folder=a --folder=b", "--validate --novalidate"]
)
def test_any_other_repeat_is_refused(parse, twice):
    assert "is given 2 times" in parse(*twice.split())
