"""Writes pictures as a clip that browsers play, or as stills."""

import base64
import io
import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from PIL import Image

from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Picture

# By suffix: the encoder, its options, and the container's.
_ENCODINGS = {
    ".mp4": ("libx264", {"crf": "14", "preset": "veryfast"}, {"movflags": "+faststart"}),
    ".webm": ("libvpx-vp9", {"crf": "14", "b": "0", "cpu-used": "5"}, {}),
}
_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND


def fitted_size(aspect: float, side: int) -> tuple[int, int]:
    """The even height and width, the longer of them `side`, whose ratio is nearest `aspect`."""
    short = max(2 * round(side / max(aspect, 1 / aspect) / 2), 2)
    return (short, side) if aspect >= 1 else (side, short)


def jpeg_url(picture: Picture) -> str:
    """A data URL, as web pages and chat APIs take a picture."""
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def write_video(pictures: Iterable[Picture], path: Path, rate: float) -> None:
    """Writes `rate` pictures a second, as H.264 to an .mp4 or as VP9 to a .webm.

    Browsers want 4:2:0 colour, which needs even sides, so an odd side is stretched by a pixel.
    """
    if path.suffix.lower() not in _ENCODINGS:
        raise UserError(f"Cannot write {path}: its name must end in {' or '.join(_ENCODINGS)}.")
    codec, options, container_options = _ENCODINGS[path.suffix.lower()]
    remaining = iter(pictures)
    first = next(remaining, None)
    if first is None:
        raise UserError(f"Cannot write {path}: there are no pictures.")
    height, width = (side + side % 2 for side in first.shape[:2])
    reformatter = VideoReformatter()

    with (
        path.open("wb") as file,
        av.open(file, "w", container_options=container_options) as container,
    ):
        track = container.add_stream(codec, Fraction(rate).limit_denominator(1001), options)
        assert isinstance(track, av.VideoStream)
        encoder = track.cctx
        encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
        for index, picture in enumerate(itertools.chain([first], remaining)):
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(picture, "rgb24"),
                width,
                height,
                "yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=_SCALING,
            )
            if index == 0:  # Untagged, players guess the colours from the size.
                encoder.colorspace = frame.colorspace
                encoder.color_range = frame.color_range
            frame.pts = index
            container.mux(track.encode(frame))
        container.mux(track.encode())
