from fractions import Fraction

import av
import numpy as np
import pytest

from t2t_avsd.extractors.extractor import Extractor


class MeanColour(Extractor):
    width = 3
    rate = picture_rate = 4.0
    picture_size = (16, 16)

    def extract(self, pictures):
        return np.array([picture.mean(axis=(0, 1)) for picture in pictures], np.float32)


@pytest.fixture
def mean_colour():
    return MeanColour()


@pytest.fixture(scope="session")
def greys():
    """Flat pictures whose brightness is ten times their number."""
    return lambda count, size=(32, 48): [
        np.full((*size, 3), 10 * number, np.uint8) for number in range(count)
    ]


@pytest.fixture(scope="session")
def noise():
    """Pictures that all differ, and take many bytes each."""
    return lambda count, size=(32, 48): list(
        np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)
    )


@pytest.fixture
def record(tmp_path):
    """Writes a clip as some camera or tool would. `times` are in milliseconds."""

    def write(
        name,
        pictures,
        codec="libx264",
        pixels="yuv420p",
        *,
        rate=10,
        times=None,
        sound=0,
        prepare=lambda track: None,
        **container_options,
    ):
        path = tmp_path / name
        with av.open(path, "w", container_options=container_options) as container:
            track = container.add_stream(codec, rate)
            track.cctx.height, track.cctx.width = pictures[0].shape[:2]
            track.cctx.pix_fmt = pixels
            if times:
                track.cctx.time_base = Fraction(1, 1000)
            if pixels == "gray":
                track.cctx.color_range = av.video.reformatter.ColorRange.JPEG
            prepare(track)
            audio = container.add_stream("aac", 8000, layout="mono") if sound else None
            for index, picture in enumerate(pictures):
                frame = av.VideoFrame.from_ndarray(picture, "rgb24")
                frame = frame.reformat(format=pixels, dst_color_range=track.cctx.color_range)
                frame.pts = times[index] if times else index
                container.mux(track.encode(frame))
            container.mux(track.encode())
            if audio:
                silence = np.zeros((1, 8000 * sound), np.float32)
                frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
                frame.sample_rate, frame.pts = 8000, 0
                container.mux([*audio.encode(frame), *audio.encode()])
        return path

    return write
