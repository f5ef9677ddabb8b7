import pickle

import numpy as np
import pytest

from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.feature_files import (
    FeatureFolder,
    read_stream_description,
    write_stream_description,
)
from t2t_avsd.data.limits import MAX_FRAMES
from t2t_avsd.errors import UserError

FRAMES = np.arange(12).reshape(3, 4)
RGB = Stream("i3d_rgb", 4)


@pytest.fixture
def save(tmp_path):
    def write(name, array=FRAMES):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
        return path

    return write


@pytest.mark.parametrize(
    ("name", "stream"),
    [
        ("i3d_rgb/A.npy", "i3d_rgb"),
        ("i3d_rgb_testset/A.npy", "i3d_rgb"),
        ("charades_features/i3d_flow/A.npy", "i3d_flow"),
        ("charades_features/vggish_testset/A.npy", "vggish"),
        ("video_feats/A_rgb.npy", "i3d_rgb"),
        ("video_feats_testset/A_flow.npy", "i3d_flow"),
        ("my own/A.npy", "my own"),
    ],
)
def test_every_layout_is_found(tmp_path, save, name, stream):
    save(name)
    folder = FeatureFolder(tmp_path)
    assert folder.stream_names() == [stream]
    np.testing.assert_array_equal(folder.load(folder.describe(stream, ["A"]), "A"), FRAMES)


@pytest.mark.parametrize("dtype", ["float16", "float64", ">f4", "uint8", "int64"])
def test_any_real_dtype_and_order_becomes_float32(tmp_path, save, dtype):
    save("i3d_rgb/A.npy", np.asfortranarray(FRAMES.astype(dtype)))
    frames = FeatureFolder(tmp_path).load(RGB, "A")
    assert frames.tobytes("A") == FRAMES.astype(np.float32).tobytes()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((0, 4)), r"shape \[0, 4\]"),
        (np.zeros(4), r"shape \[4\]"),
        (np.zeros((4, 3)), r"Expected \[frames, 4\]"),
        (np.zeros((1, 3, 4)), r"shape \[1, 3, 4\]"),
        (np.zeros((MAX_FRAMES + 1, 4)), f"limits are {MAX_FRAMES} frames"),
        (np.zeros((3, 4), complex), "not real numbers"),
        (np.array([{}]), "pickled"),
        (np.array([[0, 0, 0, 0], [0, np.nan, 0, 0]]), "NaN or infinity, first in row 1"),
        (np.full((3, 4), 1e300), "NaN or infinity"),
    ],
)
def test_a_bad_array_is_named(tmp_path, save, array, cause):
    save("i3d_rgb/A.npy", array)
    with pytest.raises(UserError, match=rf"Video A: .*i3d_rgb/A.npy .*{cause}"):
        FeatureFolder(tmp_path).load(RGB, "A")


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-1], lambda b: b[:20], lambda _: pickle.dumps(FRAMES)]
)
def test_a_damaged_file_is_named(tmp_path, save, damage):
    path = save("i3d_rgb/A.npy")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"Video A: .*A.npy is empty, cut short, pickled"):
        FeatureFolder(tmp_path).load(RGB, "A")


def test_one_error_lists_all_that_is_wrong(tmp_path, save):
    save("i3d_rgb/A.npy")
    save("i3d_rgb/B.npy", FRAMES.T)
    with pytest.raises(UserError) as error:
        FeatureFolder(tmp_path).require([RGB, Stream("i3d_flow", 4)], "ABCD")
    for part in (
        "B.npy has shape",
        "2 of 4 videos: C, D",
        "no folder of i3d_flow",
        "<id>_flow.npy",
    ):
        assert part in str(error.value)


def test_a_video_may_be_silent_but_not_a_whole_split(tmp_path, save):
    save("vggish/A.npy")
    save("vggish/B.npy", np.zeros(0))
    folder, audio = FeatureFolder(tmp_path), Stream("vggish", 4)
    assert [folder.load(audio, video).shape for video in "ABC"] == [(3, 4), (0, 4), (0, 4)]
    with pytest.raises(UserError, match="no vggish features for 100 of 100"):
        folder.require([audio], map(str, range(100)))


def test_an_id_cannot_leave_the_folder(tmp_path, save):
    save("i3d_rgb/A.npy")
    with pytest.raises(UserError, match="plain name"):
        FeatureFolder(tmp_path).load(RGB, "../i3d_rgb/A")


def test_another_extractors_features_are_refused_at_the_same_width(tmp_path, save):
    described = Stream("i3d_rgb", 4, 6.0, "ours")
    write_stream_description(save("i3d_rgb/A.npy").parent, described)
    assert read_stream_description(tmp_path / "i3d_rgb") == described
    folder, other = FeatureFolder(tmp_path), Stream("i3d_rgb", 4, extractor="theirs")
    assert folder.load(described, "A").shape == (3, 4)
    with pytest.raises(UserError, match=r"'ours'.*an unnamed extractor.*--extractor"):
        folder.load(RGB, "A")
    with pytest.raises(UserError, match=r"'ours'.*'theirs'"):
        folder.load(other, "A")
    with pytest.raises(UserError, match=r"'ours'.*'theirs'"):
        folder.require([other], ["A"])


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "newer"), ("{", "damaged")])
def test_an_unreadable_description_is_refused(tmp_path, text, message):
    (tmp_path / "stream.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_stream_description(tmp_path)


@pytest.mark.parametrize(("named", "asked"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")])
def test_both_spellings_of_an_accent_name_one_file(tmp_path, save, named, asked):
    save(f"i3d_rgb/{named}.npy")
    assert FeatureFolder(tmp_path).load(RGB, asked).shape == (3, 4)
