import json
import os
import shutil
from dataclasses import replace

import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.runs.checkpoints import read_checkpoint, write_checkpoint
from t2t_avsd.runs.run import Run


@pytest.fixture
def moved(toy_run, tmp_path):
    return shutil.copytree(toy_run, tmp_path / "moved")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_a_weight(path):
    checkpoint = read_checkpoint(path)
    weights = {name: w for name, w in checkpoint.weights.items() if name != "decoder/query"}
    write_checkpoint(replace(checkpoint, weights=weights), path)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def swap_two_words(path):
    words = path.read_text().split()
    path.write_text("\n".join([*words[:-2], words[-1], words[-2]]))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("run.json", os.remove, "is not a run"),
        ("run.json", lambda path: os.truncate(path, 30), "Cannot read .*run.json"),
        ("run.json", lambda path: edit(path, format=2), "newer t2t-avsd"),
        ("run.json", lambda path: edit(path, model="mine"), "--t2t_usr_dir"),
        ("hparams.json", lambda path: edit(path, hidden_size="wide"), "hidden_size must be"),
        ("hparams.json", lambda path: edit(path, token_summaries=False), "token_summaries=True"),
        ("vocab.txt", lambda path: os.truncate(path, 0), "vocab.txt is damaged"),
        ("vocab.txt", swap_two_words, "another model, dataset or vocabulary"),
        ("best.npz", lambda path: os.truncate(path, 9000), "best.npz is cut short"),
        ("best.npz", flip_a_byte, "best.npz is cut short, damaged"),
        ("best.npz", drop_a_weight, "decoder/query is missing"),
        ("", lambda folder: [p.unlink() for p in folder.glob("*.npz")], "no checkpoint yet"),
    ],
)
def test_nothing_decodes_from_a_spoilt_run(moved, name, spoil, message):
    Run.open(moved).read(moved / "best.npz")
    spoil(moved / name)
    with pytest.raises(UserError, match=message):
        Run.open(moved).answerer()


def test_a_dataset_with_other_features_is_refused(toy_run, small_data):
    with pytest.raises(UserError, match=r"reads appearance \(96 wide.* has only audio, rgb"):
        Run.open(toy_run).dataset(small_data, "custom")


def test_an_extractor_can_be_named_but_not_changed(toy_run):
    with pytest.raises(UserError, match="not on 'motion'"):
        Run.open(toy_run).with_extractor("motion")
