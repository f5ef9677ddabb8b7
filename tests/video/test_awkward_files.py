"""Drawn clips, saved as cameras, recorders and broken copies leave them."""

import numpy as np
import pytest

from t2t_avsd.extractors.pixels import Appearance
from t2t_avsd.video import decoding
from t2t_avsd.video.decoding import open_clip
from t2t_avsd.video.extraction import extract_features

ROWS = {
    "toy_test_0000.mp4": 30,
    "hlg.mov": 30,
    "repeated_frames.ogv": 28,  # It holds 169 frames: its encoder left out the last 11 repeats.
    "late_picture.mkv": 42,
    "late_sound_track.ts": 72,
    "clock_jump.ts": 16,
    "late_start.mkv": 16,
    "one_bad_frame.mp4": 16,
}
REFUSALS = {
    "half_avi.avi": "The file is cut short",
    "half_gif.gif": "The file is cut short",
    "zeroed_middle.mkv": "The video is damaged",
    "ycgco_tag.mp4": "The video's colour matrix, YCgCo",
}


@pytest.fixture
def awkward(real_data):
    return real_data / "awkward"


def test_the_command_gives_each_its_result(awkward, command, tmp_path):
    result = command(
        "features", "--extractor=appearance", f"--features_dir={tmp_path}", awkward, status=1
    )
    rows = {path.stem: len(np.load(path)) for path in tmp_path.rglob("*.npy")}
    assert rows == {name.split(".")[0]: count for name, count in ROWS.items()}
    for name, reason in REFUSALS.items():
        assert f"{name}: {reason}" in result.stderr
    assert result.stderr.count("Warning") == 1
    assert "'one_bad_frame.mp4' has lost all or part of 1 of its frames" in result.stderr


@pytest.mark.parametrize(
    ("name", "late_rows"), [("hlg.mov", 0), ("repeated_frames.ogv", 0), ("late_picture.mkv", 12)]
)
def test_the_same_clip_gives_the_same_rows(awkward, name, late_rows):
    plain = extract_features(awkward / "toy_test_0000.mp4", Appearance())[:28]
    rows = extract_features(awkward / name, Appearance())[late_rows:][:28]
    assert np.linalg.norm(rows - plain) < 0.2 * np.linalg.norm(plain)
    np.testing.assert_allclose(rows[20, 64:], plain[20, 64:], atol=0.1)  # The square's purple.


@pytest.mark.parametrize("name", ROWS)
def test_pictures_at_times_and_the_length_agree_with_the_sequence(awkward, monkeypatch, name):
    monkeypatch.setattr(decoding, "_WORTH_A_SEEK", 0)
    with open_clip(awkward / name) as clip:
        sequence = list(clip.pictures(4, (32, 32)))
        times = (np.arange(len(sequence)) + 0.5) / 4
        np.testing.assert_array_equal(clip.pictures_at(times, (32, 32)), sequence)
        assert round(4 * clip.picture_seconds) == len(sequence)
