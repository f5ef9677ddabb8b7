"""HDR pictures as an ordinary screen shows them, by the equations of ITU-R BT.2100.

FFmpeg's `tonemap` filter needs `zscale`, which PyAV's wheels lack. Its `scale` filter clips
highlights or dims the whole picture, and takes seconds to start.
"""

import numpy as np
import numpy.typing as npt
from av.video.reformatter import ColorPrimaries, ColorTrc

from t2t_avsd.extractors.extractor import Picture

Floats = npt.NDArray[np.floating]

_WHITE_NITS = 100
_KNEE = 0.4  # Light under this share of white is kept, and all above it is squeezed into the rest.
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def _hlg_nits(signal: Floats) -> Floats:
    """On the reference screen of 1,000 nits."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return 1000 * scene * (scene @ _LUMINANCE)[..., None] ** 0.2


def _pq_nits(signal: Floats) -> Floats:
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return 10_000 * ratio ** (1 / 0.1593017578125)


HDR_TRANSFERS = {int(ColorTrc.ARIB_STD_B67): _hlg_nits, int(ColorTrc.SMPTE2084): _pq_nits}


def tone_map(picture: npt.NDArray, transfer: int, primaries: int) -> Picture:
    """[height, width, 3] of 16-bit HDR, to the same of 8-bit BT.709."""
    light = HDR_TRANSFERS[transfer](picture / np.float32(65535)) / _WHITE_NITS
    if primaries != ColorPrimaries.BT709:
        light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
    # One gain for all three channels keeps the hue.
    excess = np.maximum(light.max(axis=-1, keepdims=True) - _KNEE, 0)
    gain = (_KNEE + excess / (1 + excess / (1 - _KNEE))) / (_KNEE + excess)
    return np.rint(255 * (gain * light) ** (1 / 2.4)).astype(np.uint8)
