import os

import pytest

from t2t_avsd import outputs
from t2t_avsd.errors import UserError
from t2t_avsd.outputs import claim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.txt"


def test_a_writer_replaces_its_own_file(tmp_path):
    path = tmp_path / "new" / "out.txt"
    for text in ("one", "two"):
        claim(path, "scorer").write(text)
    assert path.read_text() == "two"


@pytest.mark.parametrize("origin", ["a person", "another writer", "an edit"])
def test_any_other_file_needs_overwrite(path, origin):
    if origin != "a person":
        claim(path, "scorer" if origin == "an edit" else "decoder").write("theirs")
    if origin != "another writer":
        path.write_text("typed")
    with pytest.raises(UserError, match="--overwrite"):
        claim(path, "scorer")
    claim(path, "scorer", overwrite=True).write("ours")
    claim(path, "scorer")


def test_an_input_is_never_replaced_by_any_name(path, tmp_path):
    claim(path, "scorer").write("ours")
    (tmp_path / "soft").symlink_to(path)
    (tmp_path / "hard").hardlink_to(path)
    for source in (path, tmp_path / "soft", tmp_path / "hard", tmp_path):
        with pytest.raises(UserError, match="one of its inputs"):
            claim(path, "scorer", inputs=[source], overwrite=True)


def test_a_destination_that_cannot_be_written_is_found_at_once(path, tmp_path):
    path.write_text("a file")
    for destination in (tmp_path, path / "below" / "out.txt", tmp_path / ("long" * 99)):
        with pytest.raises(UserError, match="Cannot write"):
            claim(destination, "scorer", overwrite=True)
    claim(tmp_path / "new" / "out.txt", "scorer")
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_appears_during_the_work_is_kept(path):
    output = claim(path, "scorer")
    path.write_text("typed")
    with pytest.raises(UserError):
        output.write("ours")
    assert path.read_text() == "typed"


def test_a_failed_write_leaves_the_file_ours(path, monkeypatch):
    claim(path, "scorer").write("one")
    monkeypatch.setattr(outputs, "replacing", None)
    with pytest.raises(TypeError):
        claim(path, "scorer").write("two")
    claim(path, "scorer")


def test_an_empty_file_and_a_pipe_have_nothing_to_lose(path, tmp_path):
    path.touch()
    claim(path, "scorer").write("ours")
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    claim(tmp_path / "pipe", "scorer").write("ours")
    assert os.read(reader, 9) == b"ours"
    os.close(reader)
