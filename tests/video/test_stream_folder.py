import os

import numpy as np
import pytest

from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.feature_files import FeatureFolder
from t2t_avsd.errors import UserError
from t2t_avsd.video.extraction import extract_features
from t2t_avsd.video.stream_folder import StreamFolder, printable


@pytest.fixture
def root(tmp_path):
    return tmp_path / "features"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_datasets_read_what_is_written(root, record, greys, mean_colour):
    video = record("00607.v2.mp4", greys(10))
    StreamFolder(root, mean_colour, "colour").fill([video])
    features = FeatureFolder(root)
    stream = features.describe("colour", [])
    assert features.stream_names() == ["colour"]
    assert stream == Stream("colour", 3, 4.0, mean_colour.name)
    expected = extract_features(video, mean_colour)
    np.testing.assert_array_equal(features.load(stream, "00607.v2"), expected)


def test_it_goes_on_past_a_bad_file_and_resumes(root, record, greys, mean_colour):
    first, bad, last = (record(f"{name}.mp4", greys(10)) for name in "abc")
    bad.write_text("not found")
    gone = bad.with_name("gone.mp4")
    outcome = StreamFolder(root, mean_colour).fill([first, bad, gone, last])
    assert (outcome.written, list(outcome.failed)) == ([first, last], [bad, gone])

    record("b.mp4", greys(10))
    outcome = StreamFolder(root, mean_colour).fill([first, bad, last])
    assert (outcome.written, outcome.skipped, outcome.failed) == ([bad], [first, last], {})


def test_a_later_video_of_the_same_name_is_not_taken_for_done(root, record, greys, mean_colour):
    StreamFolder(root, mean_colour).fill([record("a.mp4", greys(10))])
    before = contents(root)
    other = record("a.mov", greys(20))
    assert "another video" in StreamFolder(root, mean_colour).fill([other]).failed[other]
    assert contents(root) == before


def test_both_spellings_of_an_accent_name_one_feature_file(root, record, greys, mean_colour):
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    folder = StreamFolder(root, mean_colour)
    video = record(f"{decomposed}.mp4", greys(10))
    folder.fill([video])
    assert [path.stem for path in root.rglob("*.npy")] == [composed]
    video = video.rename(video.with_stem(composed))
    assert folder.fill([video]).skipped == [video]
    for path in list(root.rglob(f"{composed}*")):
        path.rename(path.with_stem(decomposed))
    assert folder.fill([video]).skipped == [video]


def test_a_pipe_is_passed_over_without_waiting(root, tmp_path, mean_colour):
    os.mkfifo(pipe := tmp_path / "a.mp4")
    assert "not a pipe" in StreamFolder(root, mean_colour).fill([pipe]).failed[pipe]


def test_an_interrupted_write_leaves_no_file(root, record, greys, mean_colour, monkeypatch):
    def interrupted(file, frames):
        file.write(b"\x93NUMPY")
        raise KeyboardInterrupt

    video = record("a.mp4", greys(10))
    folder = StreamFolder(root, mean_colour)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np, "save", interrupted)
        folder.fill([video])
    assert not [*root.rglob("*.npy"), *root.rglob("*.partial")]
    assert folder.fill([video]).written == [video]


def test_another_extractor_of_the_same_width_is_kept_out(root, record, greys, mean_colour):
    other = type(mean_colour)()
    other.variant = "other"
    started_meanwhile = StreamFolder(root, other, "colour")
    StreamFolder(root, mean_colour, "colour").fill([record("a.mp4", greys(10))])
    before = contents(root)
    with pytest.raises(UserError, match=f"colour features from {mean_colour.name}\\."):
        StreamFolder(root, other, "colour")
    assert started_meanwhile.fill([record("b.mp4", greys(10))]).failed
    assert contents(root) == before


@pytest.mark.parametrize(
    ("download", "stream"),
    [
        ("i3d_rgb/a.npy", "i3d_rgb"),
        ("i3d_rgb/a.npy", "i3d_rgb_testset"),
        ("i3d_rgb_testset/a.npy", "i3d_rgb"),
        ("charades_features/i3d_rgb/a.npy", "i3d_rgb"),
        ("video_feats/a_rgb.npy", "i3d_rgb"),
    ],
)
def test_downloaded_features_are_never_joined(root, mean_colour, download, stream):
    (root / download).parent.mkdir(parents=True)
    np.save(root / download, np.ones((2, 3)))
    before = contents(root)
    with pytest.raises(UserError, match="from an unknown extractor"):
        StreamFolder(root, mean_colour, stream)
    assert contents(root) == before


@pytest.mark.parametrize("name", ["..", "a/b", "/a", ".hidden"])
def test_a_stream_stays_inside_the_folder(root, mean_colour, name):
    with pytest.raises(UserError, match="must be named"):
        StreamFolder(root, mean_colour, name)


def test_a_files_name_stays_text_in_a_terminal():
    assert printable("é\x1b[2J\n\udcff.mp4") == r"é\x1b[2J\n\udcff.mp4"
