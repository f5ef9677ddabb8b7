import av
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.video.decoding import open_clip

FORMATS = [
    ("a.mp4", "libx264", "yuv420p", {"movflags": "faststart"}),
    ("fragments.mp4", "libx264", "yuv420p", {"movflags": "frag_keyframe+empty_moov"}),
    ("a.mkv", "libx264", "yuv420p", {}),
    ("a.flv", "libx264", "yuv420p", {}),
    ("a.avi", "mjpeg", "yuvj420p", {}),
    ("a.wmv", "wmv2", "yuv420p", {}),
    ("a.gif", "gif", "rgb8", {}),
]


def short_groups(track):
    track.cctx.gop_size, track.cctx.bit_rate = 5, 1_000_000


def read(path):
    with open_clip(path) as clip:
        return list(clip.pictures(10, (16, 16)))


def places(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux() if packet.size]


def zero(path, start, length):
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(length) + content[start + length :])


@pytest.mark.parametrize(("name", "codec", "pixels", "options"), FORMATS)
def test_half_a_file_is_refused_on_opening(record, noise, name, codec, pixels, options):
    path = record(name, noise(60), codec, pixels, prepare=short_groups, **options)
    assert len(read(path)) == 60
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="The file is cut short"), open_clip(path):
        pass


@pytest.mark.parametrize(("name", "codec", "pixels", "options"), [FORMATS[0], *FORMATS[3:5]])
def test_a_cut_between_two_frames_is_refused_too(record, noise, name, codec, pixels, options):
    path = record(name, noise(60), codec, pixels, **options)
    start, _ = places(path)[30]
    path.write_bytes(path.read_bytes()[: start - 8 * (name == "a.avi")])
    with pytest.raises(UserError, match="The file is cut short"):
        read(path)


@pytest.mark.parametrize("ending", [b"", b";\nDownloaded from somewhere"])
def test_a_gif_may_end_untidily(record, greys, ending):
    path = record("a.gif", greys(10), "gif", "gray")
    path.write_bytes(path.read_bytes().removesuffix(b";") + ending)
    assert len(read(path)) == 10


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [FORMATS[0], *FORMATS[2:], ("a.ts", "libx264", "yuv420p", {})],
)
def test_a_file_that_lost_its_middle_is_refused(record, noise, name, codec, pixels, options):
    path = record(name, noise(40, (64, 64)), codec, pixels, prepare=short_groups, **options)
    zero(path, path.stat().st_size // 3, path.stat().st_size // 3)
    with pytest.raises(UserError, match="damaged"):
        read(path)


@pytest.mark.parametrize("lost", [0, 10, 39])
def test_one_lost_frame_moves_no_other_and_is_noted_once(record, noise, caplog, lost):
    path = record("a.mov", noise(40), "png", "rgb24", rate=10)
    expected = read(path)
    zero(path, *places(path)[lost])
    with open_clip(path) as clip:
        pictures = list(clip.pictures(10, (16, 16)))
        clip.pictures_at([lost / 10], (16, 16))
    assert [k for k in range(40) if (pictures[k] != expected[k]).any()] == [lost]
    assert caplog.messages == ["Warning: 'a.mov' has lost all or part of 1 of its frames."]


def test_a_frame_that_the_decoder_patches_up_is_noted(record, noise, caplog):
    path = record("a.avi", noise(10), "mpeg4")
    start, size = places(path)[5]
    zero(path, start + size // 2, size // 4)
    assert len(read(path)) == 10
    assert "has lost all or part of 1" in caplog.text


def test_a_bad_frame_among_the_last_leaves_the_length_whole(record, noise, caplog):
    path = record("a.mov", noise(40), "png", "rgb24")
    zero(path, *places(path)[38])
    assert len(read(path)) == 40
    assert "has lost" in caplog.text
