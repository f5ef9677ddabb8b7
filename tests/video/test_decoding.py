import os
import socket
import threading
import wave
from pathlib import Path

import av
import numpy as np
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.video import track
from t2t_avsd.video.decoding import Limits, open_clip


def read(path, rate=10, size=(16, 16), **limits):
    with open_clip(path, Limits(**limits)) as clip:
        return list(clip.pictures(rate, size))


def numbers(pictures):
    return [round(picture.mean() / 10) for picture in pictures]


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("grey.mp4", "libx264", "gray"),
        ("ten_bits.mp4", "libx264", "yuv420p10le"),
        ("phone.mov", "libx265", "yuv420p"),
        ("editor.mov", "prores_ks", "yuv422p10le"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("old.webm", "libvpx", "yuv420p"),
        ("grey.mkv", "ffv1", "gray"),
        ("a.gif", "gif", "gray"),
        ("reordered.avi", "libx264", "yuv420p"),
        ("xvid.avi", "mpeg4", "yuv420p"),
        ("webcam.avi", "mjpeg", "yuvj420p"),
        ("late_start.ts", "libx264", "yuv420p"),
        ("a.mpg", "mpeg2video", "yuv420p"),
        ("a.flv", "libx264", "yuv420p"),
        ("a.wmv", "wmv2", "yuv420p"),
    ],
)
def test_every_format_gives_every_frame_in_order(record, greys, name, codec, pixels):
    recorded = greys(20, (96, 128))  # The x265 encoder corrupts its heap on tiny pictures.
    pictures = read(record(name, recorded, codec, pixels, rate=25), rate=25, size=(10, 14))
    assert numbers(pictures) == list(range(20))
    assert {(each.shape, each.dtype.name) for each in pictures} == {((10, 14, 3), "uint8")}


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (3, 301)])
def test_odd_sizes(record, greys, size):
    assert numbers(read(record("a.webm", greys(5, size), "libvpx-vp9"))) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "codec", "pixels"), [("a.mp4", "libx264", "yuv420p"), ("a.gif", "gif", "gray")]
)
def test_one_frame_gives_a_picture_at_any_rate(record, greys, name, codec, pixels):
    assert numbers(read(record(name, greys(8)[7:], codec, pixels), rate=1)) == [7]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_changes_nothing_even_where_it_outlasts_the_pictures(record, greys, name):
    assert numbers(read(record(name, greys(10), sound=4))) == list(range(10))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_frame_rate_is_sampled_by_time(record, greys, name):
    path = record(name, greys(7), times=[0, 20, 40, 300, 800, 900, 1000])
    assert numbers(read(path))[:10] == [2, 2, 2, 3, 3, 3, 3, 3, 4, 5]


@pytest.mark.parametrize(("recorded", "wanted"), [(30, 24), (25, 6), (8, 24), (12, 6), (29, 2)])
def test_the_frames_are_those_of_ffmpegs_fps_filter(record, greys, recorded, wanted):
    path = record("a.mp4", greys(25), rate=recorded)
    with av.open(path) as container:
        graph = av.filter.Graph()
        source = graph.add_buffer(template=container.streams.video[0])
        graph.link_nodes(source, graph.add("fps", str(wanted)), graph.add("buffersink")).configure()
        for frame in [*container.decode(video=0), None]:
            graph.push(frame)
        expected = []
        with pytest.raises(av.EOFError):
            while True:
                expected.append(graph.pull().to_ndarray(format="rgb24"))
    assert numbers(read(path, wanted)) == numbers(expected)


def test_recordings_joined_end_to_end_follow_each_other_even_at_another_size(record, greys):
    first, second = record("a.ts", greys(10)), record("b.ts", greys(20, (64, 64))[10:])
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert numbers(read(first)) == list(range(20))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_phone_clip_is_turned_as_a_player_turns_it(record, noise, quarter_turns, mirrored):
    [stored] = noise(1)
    path = record(
        "a.mov",
        [stored],
        "png",
        "rgb24",
        prepare=lambda track: track.set_display_rotation(90 * quarter_turns, hflip=mirrored),
    )
    shown = np.rot90(stored, quarter_turns)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(read(path, size=shown.shape[:2]), [shown])
    with open_clip(path) as clip:
        np.testing.assert_array_equal(clip.pictures_at([0], shown.shape[:2]), [shown])
        assert clip.aspect == pytest.approx(shown.shape[1] / shown.shape[0])


def test_full_range_video_keeps_its_contrast(record):
    def full_range(track):
        track.cctx.color_range = av.video.reformatter.ColorRange.JPEG

    dark = [np.full((32, 32, 3), 24, np.uint8)]
    [picture] = read(record("a.webm", dark, "libvpx-vp9", prepare=full_range))
    assert picture.mean() == pytest.approx(24, abs=2)


@pytest.mark.parametrize("name", ["upload", "a.m3u8", "%03d.png", "concat:a|b", "é <b>.txt"])
def test_the_name_and_suffix_mean_nothing(record, greys, tmp_path, monkeypatch, name):
    record("a.mp4", greys(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert numbers(read(type(tmp_path)(name))) == [0, 1, 2]


def test_a_title_in_another_encoding_is_no_obstacle(record, greys):
    path = record("a.mkv", greys(3), prepare=lambda track: track.metadata.update(title="cafe!"))
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert numbers(read(path)) == [0, 1, 2]


HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
CONCAT = "ffconcat version 1.0\nfile '{}'\n"


@pytest.mark.parametrize(("text", "suffix"), [(HLS, ".m3u8"), (CONCAT, ".mp4")])
def test_a_playlist_that_ffmpeg_would_follow_is_refused(record, greys, tmp_path, text, suffix):
    record("private.ts", greys(10))
    playlist = tmp_path / f"upload{suffix}"
    playlist.write_text(text.format("private.ts"))
    with av.open(playlist) as unguarded:
        assert len(list(unguarded.decode(video=0))) == 10
    with pytest.raises(UserError, match="not a video"):
        read(playlist)


@pytest.mark.parametrize("trusted", [(), ("hls", "concat")], ids=["as shipped", "second guard"])
@pytest.mark.parametrize("text", [HLS, CONCAT], ids=["hls", "concat"])
def test_a_playlist_reaches_no_file_or_address(record, greys, tmp_path, monkeypatch, text, trusted):
    monkeypatch.setattr(track, "_CONTAINERS", (*track._CONTAINERS, *trusted))
    monkeypatch.chdir(tmp_path)
    record("private.ts", greys(10))
    playlist = tmp_path / "upload.m3u8"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in ("private.ts", f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"):
            playlist.write_text(text.format(target))
            with pytest.raises(UserError):
                read(playlist)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("content", [b"", b"Dear diary\n" * 500, b"<svg></svg>", bytes(4096)])
def test_other_content_is_refused_without_naming_the_path(tmp_path, content):
    (tmp_path / "secret.mp4").write_bytes(content)
    with pytest.raises(UserError, match="not a video") as refusal:
        read(tmp_path / "secret.mp4")
    assert "secret" not in str(refusal.value)


def test_sound_alone_is_refused(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    with av.open(tmp_path / "a.wav") as source, av.open(tmp_path / "a.mov", "w") as copy:
        copy.add_stream_from_template(source.streams.audio[0])
        copy.mux([packet for packet in source.demux() if packet.size])
    with pytest.raises(UserError, match="not a video"):
        read(tmp_path / "a.wav")
    with pytest.raises(UserError, match="no video track"):
        read(tmp_path / "a.mov")


def test_a_missing_file_a_folder_and_a_device_are_refused(tmp_path):
    for path in (tmp_path / "missing.mp4", tmp_path, Path(os.devnull)):
        with pytest.raises(UserError, match="no such video"):
            read(path)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.mp4", "libx264", "yuv420p"), ("a.webm", "libvpx", "yuv420p"), ("a.gif", "gif", "gray")],
)
def test_damage_gives_pictures_or_a_refusal_and_nothing_else(record, greys, name, codec, pixels):
    path = record(name, greys(10), codec, pixels)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    random = np.random.default_rng(0)
    refusals = 0
    for _ in range(100):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=4)] = random.integers(256, size=4)
        path.write_bytes(damaged.tobytes())
        try:
            assert read(path, seconds=20, pixels=10_000)
        except UserError:
            refusals += 1
    assert 0 < refusals < 100


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"seconds": 1}, "longer than the limit of 1 s"),
        ({"pixels": 64 * 64 - 1}, "64 x 64, over the limit of 4,095 pixels"),
        ({"pixels": 100}, "over the limit of 100 pixels"),
    ],
)
def test_a_clip_over_a_limit_is_refused_before_any_picture(record, greys, limits, message):
    path = record("a.mp4", greys(20, (64, 64)))
    assert len(read(path, seconds=2, pixels=64 * 64)) == 20
    with pytest.raises(UserError, match=message), open_clip(path, Limits(**limits)):
        pass


def test_limits_hold_where_the_header_does_not_tell(record, greys):
    live = record("live.mkv", greys(3), times=[0, 100, 20_000_000], live="1")
    with pytest.raises(UserError, match="longer than"):
        read(live)

    small, large = record("a.ts", greys(20)), record("b.ts", greys(2, (64, 64)))
    small.write_bytes(small.read_bytes() + large.read_bytes())
    with pytest.raises(UserError, match="64 x 64"):
        read(small, pixels=4000)

    with pytest.raises(UserError, match="10 frames a second"):
        read(record("a.mp4", greys(20), rate=1000), frame_rate=10)


def test_a_trimmed_clip_starts_at_its_cut_and_hides_only_so_much(record, greys, monkeypatch):
    path = record("a.mp4", greys(10) * 10, times=range(-9500, 500, 100))
    assert numbers(read(path))[:4] == [5, 6, 7, 8]
    monkeypatch.setattr(track, "_MAX_HIDDEN_FRAMES", 50)
    with pytest.raises(UserError, match="hides over 50"):
        read(path)


def test_a_small_file_that_claims_a_vast_frame_is_refused(record, greys):
    path = record("a.gif", greys(2), "gif", "gray")
    content = path.read_bytes()
    path.write_bytes(content[:6] + (16000).to_bytes(2, "little") * 2 + content[10:])
    with pytest.raises(UserError, match="over the limit"):
        read(path)


def test_a_video_of_a_little_over_an_hour_is_within_the_default_limit(record, greys):
    with open_clip(record("a.mp4", greys(3), times=[0, 3_604_900, 3_605_000])) as clip:
        assert clip.seconds > 3600


def test_a_pipe_is_read_and_an_empty_one_is_refused(record, greys, tmp_path):
    def through_pipe(content):
        threading.Thread(target=pipe.write_bytes, args=[content]).start()
        return read(pipe)

    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    assert numbers(through_pipe(record("a.mp4", greys(3)).read_bytes())) == [0, 1, 2]
    with pytest.raises(UserError, match="read only once"):
        through_pipe(b"")


@pytest.mark.parametrize(("name", "count"), [("3MSZA", 744), ("CGRUM", 567)])
def test_charades_clips(real_data, name, count):
    assert len(read(real_data / "videos" / f"{name}.mp4", rate=24)) == count
