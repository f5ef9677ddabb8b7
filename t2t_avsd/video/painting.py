"""From a decoded frame to the RGB picture that a player would show."""

import errno

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.video.tone_mapping import HDR_TRANSFERS, tone_map

_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_RARE_MATRICES = {  # By their numbers in ITU-T H.273.
    8: "YCgCo",
    10: "BT.2020 constant luminance",
    11: "SMPTE 2085",
    12: "chromaticity-derived",
    13: "chromaticity-derived constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}


class Painter:
    """Turns frames into pictures of one size, turned and mirrored as the first one says."""

    def __init__(self, first: av.VideoFrame, size: tuple[int, int]) -> None:
        self._transposed, self._flipped_axes = orientation(first)
        self._height, self._width = reversed(size) if self._transposed else size
        self._reformatter = VideoReformatter()

    def paint(self, frame: av.VideoFrame) -> Picture:
        is_hdr = frame.color_trc in HDR_TRANSFERS
        try:
            picture = self._reformatter.reformat(
                frame,
                self._width,
                self._height,
                "rgb48le" if is_hdr else "rgb24",
                interpolation=_SCALING,
                src_color_range=frame.color_range,
                threads=1,
            ).to_ndarray()
        except av.FFmpegError as error:
            if error.errno == errno.ENOTSUP and frame.colorspace in _RARE_MATRICES:
                raise UserError(
                    f"The video's colour matrix, {_RARE_MATRICES[frame.colorspace]}, "
                    "cannot be converted. Encode it again as BT.709."
                ) from error
            raise UserError("The video's colours cannot be converted to RGB.") from error
        if is_hdr:
            picture = tone_map(picture, frame.color_trc, frame.color_primaries)
        if self._transposed:
            picture = picture.swapaxes(0, 1)
        return np.array(np.flip(picture, self._flipped_axes), np.uint8, order="C")


def orientation(frame: av.VideoFrame) -> tuple[bool, tuple[int, ...]]:
    """Whether a player transposes the frame, and which axes it then flips."""
    # The display matrix moves (x, y) to (a x + c y, b x + d y).
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = memoryview(matrix).cast("i")[:5] if matrix else (1, 0, 0, 0, 1)
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, tuple(axis for axis, sign in enumerate((down, across)) if sign < 0)
