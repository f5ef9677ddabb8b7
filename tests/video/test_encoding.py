import av
import numpy as np
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.video.decoding import open_clip
from t2t_avsd.video.encoding import write_video

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (240, 200, 30), (0, 0, 0), (255, 255, 255)] * 3


@pytest.mark.parametrize("rate", [6, 24, 29.97])
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "h264"), ("a.WEBM", "vp9")])
def test_every_picture_comes_back_in_its_own_colour(tmp_path, name, codec, rate):
    pictures = [np.full((33, 48, 3), colour, np.uint8) for colour in COLOURS]
    write_video(iter(pictures), tmp_path / name, rate)
    with open_clip(tmp_path / name) as clip:
        assert clip.seconds == pytest.approx(len(pictures) / rate, abs=0.002)
        np.testing.assert_allclose(np.int16(list(clip.pictures(rate, (33, 48)))), pictures, atol=4)
    with av.open(tmp_path / name) as container:
        [track] = container.streams
        assert (track.cctx.name, track.cctx.pix_fmt) == (codec, "yuv420p")


def test_an_mp4_can_play_before_it_has_all_arrived(tmp_path, greys):
    write_video(greys(3), tmp_path / "a.mp4", 6)
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_another_suffix_or_no_pictures_leave_no_file(tmp_path, greys):
    with pytest.raises(UserError, match=r"\.mp4 or \.webm"):
        write_video(greys(3), tmp_path / "a.avi", 6)
    with pytest.raises(UserError, match="no pictures"):
        write_video([], tmp_path / "a.mp4", 6)
    assert not list(tmp_path.iterdir())
