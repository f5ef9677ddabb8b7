"""The clock: lengths, late starts, jumps, and pictures at chosen times."""

import numpy as np
import pytest

from t2t_avsd.video import decoding
from t2t_avsd.video.decoding import Limits, open_clip
from t2t_avsd.video.track import Track

SIZE = (16, 16)


def short_groups(track):
    track.cctx.gop_size, track.cctx.max_b_frames = 7, 2 * (track.name in ("libx264", "mpeg4"))


def open_groups(track):
    track.cctx.options = {"x264-params": "keyint=7:open-gop=1:b-adapt=0:scenecut=0"}


def numbers(clip):
    return [round(picture.mean() / 10) for picture in clip.pictures(10, SIZE)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("open.mp4", "libx264", {"prepare": open_groups}),
        ("open.mkv", "libx264", {"prepare": open_groups}),
        ("trimmed.mp4", "libx264", {"times": range(-1000, 3000, 100)}),
        ("fragments.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("uneven.mkv", "libx264", {"times": [3 * k * (k + 1) for k in range(40)]}),
        ("late.mkv", "libx264", {"times": range(2000, 6000, 100), "sound": 7}),
        ("live.webm", "libvpx", {"live": "1"}),
        ("a.ts", "libx264", {}),
        ("a.flv", "libx264", {}),
        ("reordered.avi", "libx264", {}),
        ("xvid.avi", "mpeg4", {}),
        ("a.wmv", "wmv2", {}),
    ],
)
def test_pictures_at_any_times_are_those_of_the_sequence(
    record, noise, monkeypatch, name, codec, options, caplog
):
    monkeypatch.setattr(decoding, "_WORTH_A_SEEK", 0)
    with open_clip(record(name, noise(40), codec, **{"prepare": short_groups, **options})) as clip:
        for rate in (10, 5):  # At 5, each time is the instant between two frames.
            sequence = list(clip.pictures(rate, SIZE))
            chosen = [*reversed(range(len(sequence))), 3]
            pictures = clip.pictures_at([(k + 0.5) / rate for k in chosen], SIZE)
            np.testing.assert_array_equal(pictures, [sequence[k] for k in chosen])
        first, *_, last = clip.pictures(200, SIZE)
        np.testing.assert_array_equal(clip.pictures_at([1e9, 0, -1], SIZE), [last, first, first])
        assert clip.pictures_at([], SIZE) == []
    assert not caplog.records


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
def test_a_late_picture_is_found_without_decoding_the_rest(record, greys, monkeypatch, name):
    path = record(name, greys(20) * 30, prepare=short_groups)
    decoded, frames = [], Track.frames
    monkeypatch.setattr(
        Track, "frames", lambda *a, **k: (decoded.append(1) or each for each in frames(*a, **k))
    )
    with open_clip(path) as clip:
        assert [round(each.mean() / 10) for each in clip.pictures_at([50.55], SIZE)] == [5]
    assert len(decoded) < 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "a.ts"])
def test_a_clock_that_starts_late_adds_no_length(record, greys, name):
    path = record(name, greys(20), times=range(7_200_000, 7_202_000, 100))
    with open_clip(path, Limits(seconds=3)) as clip:
        assert clip.seconds == pytest.approx(2, abs=0.11)
        assert numbers(clip) == list(range(20))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_pictures_that_start_after_the_sound_keep_their_times(record, greys, name):
    with open_clip(record(name, greys(10), times=range(2000, 3000, 100), sound=5)) as clip:
        # The sound's encoder starts 128 ms early, which Matroska counts.
        assert numbers(clip).index(1) in (21, 22)
        assert (clip.picture_seconds, clip.seconds) == pytest.approx((3.1, 5.1), abs=0.2)


@pytest.mark.parametrize(("name", "start"), [("a.ts", 0), ("a.ts", 600_000), ("a.mkv", 0)])
def test_joined_recordings_follow_each_other(record, greys, monkeypatch, name, start):
    monkeypatch.setattr(decoding, "_WORTH_A_SEEK", 0)
    options = {"live": "1"} if name == "a.mkv" else {}
    halves = [
        record(name, pictures, times=range(at, at + 1000, 100), **options).read_bytes()
        for pictures, at in [(greys(10), 1000), (greys(20)[10:], 1000 + start)]
    ]
    path = record(name, greys(1))
    path.write_bytes(b"".join(halves))
    with open_clip(path, Limits(seconds=3)) as clip:
        assert clip.seconds == pytest.approx(2)
        assert numbers(clip) == list(range(20))
        assert round(clip.pictures_at([1.55], SIZE)[0].mean() / 10) == 15


def test_a_long_still_scene_is_neither_a_jump_nor_a_loss(record, greys, caplog):
    with open_clip(record("a.mkv", greys(3), times=[0, 100, 60_000], live="1")) as clip:
        assert clip.seconds == pytest.approx(60.1)
        assert numbers(clip).count(1) == 599
    assert not caplog.records
