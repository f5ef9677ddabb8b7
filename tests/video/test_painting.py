import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc

from t2t_avsd.errors import UserError
from t2t_avsd.video.painting import Painter


def paint(signal, transfer):
    frame = av.VideoFrame.from_ndarray(
        np.full((4, 4, 3), np.multiply(signal, 65535), np.uint16), "rgb48le"
    )
    frame.color_trc, frame.color_primaries = transfer, ColorPrimaries.BT2020
    return Painter(frame, (2, 2)).paint(frame)[0, 0].astype(int)


# ITU-R BT.2408's signals for black, a grey card (26 nits), white (203 nits) and 1,000 nits.
@pytest.mark.parametrize(
    ("transfer", "signals"),
    [(ColorTrc.ARIB_STD_B67, [0, 0.38, 0.75, 1]), (ColorTrc.SMPTE2084, [0, 0.38, 0.58, 0.75])],
)
def test_hdr_keeps_its_shadows_its_white_and_its_highlights(transfer, signals):
    black, grey, white, highlight = (paint(signal, transfer) for signal in signals)
    np.testing.assert_allclose([black, grey], [[0] * 3, [255 * 0.26 ** (1 / 2.4)] * 3], atol=2)
    assert 230 < white.min() <= white.max() < highlight.min() - 5


def test_hdr_keeps_its_hue():
    red_in_bt2020 = 0.3 * np.array([0.6274, 0.0691, 0.0164]) / 12  # Of BT.709, by ITU-R BT.2087.
    red, green, blue = paint(np.sqrt(3 * red_in_bt2020), ColorTrc.ARIB_STD_B67)
    assert red > 80 and max(green, blue) < 5


def test_a_matrix_that_cannot_be_converted_is_named():
    frame = av.VideoFrame(16, 16, "yuv420p")
    frame.colorspace = 8
    with pytest.raises(UserError, match="YCgCo"):
        Painter(frame, (4, 4)).paint(frame)
