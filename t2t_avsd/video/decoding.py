"""A video file's pictures, upright and evenly spaced in time. The file is not trusted."""

import contextlib
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NoReturn

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Interpolation, VideoReformatter

from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Picture

# FFmpeg's names for containers that hold their own pictures. Its playlists (hls, dash, concat)
# and image sequences name other files and addresses, so they must never join this list.
_CONTAINERS = ("mov", "matroska", "avi", "gif", "mpeg", "mpegts", "flv", "asf", "ogg")
_CONTAINERS_WITH_EXACT_DURATION = {"mov", "matroska"}
_NOT_A_CLIP = Disposition.attached_pic | Disposition.dependent  # Cover art, and a photo's tiles.
_MAX_TRACKS = 64
_MAX_HIDDEN_FRAMES = 5000  # Decoded but never shown, as before the cut in a trimmed clip.
_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class Limits:
    """The most that a clip may hold."""

    seconds: int = 4 * 3600
    pixels: int = 8192 * 4320  # In one frame.
    frame_rate: int = 500


DEFAULT_LIMITS = Limits()


class Clip:
    """An open video. `open_clip` makes one."""

    def __init__(self, container: InputContainer, limits: Limits) -> None:
        tracks = [each for each in container.streams.video if not each.disposition & _NOT_A_CLIP]
        if not tracks:
            raise UserError("The file has no video track.")
        self._container = container
        self._limits = limits
        self._track = max(tracks, key=lambda each: bool(each.disposition & Disposition.default))
        decoder = self._track.codec_context
        if decoder is None:
            raise UserError("The video is in a codec that cannot be decoded.")
        decoder.options = _decoder_options(limits)
        decoder.thread_type = "AUTO"

        # What the file claims, or 0. It may lie, so every frame is checked again.
        self.seconds = (container.duration or 0) / av.time_base
        if self._track.duration and self._track.time_base:
            self.seconds = float(self._track.duration * self._track.time_base)
        self._check_length(self.seconds)
        self._check_size(decoder.width, decoder.height)

    def pictures(self, rate: float, size: tuple[int, int]) -> Generator[Picture]:
        """Picture k is the frame on screen at (k + 1/2) / rate, stretched to (height, width).

        FFmpeg's `fps` filter picks the same frames. The shortest clip still gives one picture.
        """
        exact_rate = Fraction(rate).limit_denominator(1_000_000)
        painter = None
        count = 0
        try:
            for frame, end in self._frames_with_ends():
                painter = painter or _Painter(frame, size)
                due = math.floor(end * exact_rate + Fraction(1, 2))
                for _ in range(count, due):
                    yield painter.paint(frame)
                count = max(count, due)
            if painter is None:
                raise UserError("The video has no frame that can be decoded.")
            if count == 0:
                yield painter.paint(frame)
        except (av.FFmpegError, OSError) as error:
            if painter is None:  # The decoder's own size guard looks like any other failure.
                raise UserError(
                    f"The video is damaged, or over the limit of {self._limits.pixels:,} pixels."
                ) from error
            raise UserError(f"The video is damaged after {count / rate:.1f} s.") from error

    def pictures_at(self, times: Sequence[float], size: tuple[int, int]) -> list[Picture]:
        """The frame on screen at each time, as `pictures` gives it. Past the end, the last one."""
        exact = [Fraction(float(time)).limit_denominator(1_000_000) for time in times]
        found = {}
        try:
            frames = self._frames_with_ends()
            frame, end = next(frames, (None, Fraction(0)))
            if frame is None:
                raise UserError("The video has no frame that can be decoded.")
            painter, origin = _Painter(frame, size), frame.best_effort_timestamp
            is_indexed = _CONTAINERS_WITH_EXACT_DURATION & set(
                self._container.format.name.split(",")
            )
            for time in sorted(set(exact)):
                if is_indexed and self.seconds and origin is not None:
                    frame = self._seek(origin + math.ceil(time / self._track.time_base) - 1)
                while not is_indexed or not self.seconds or origin is None:
                    if end >= time or (following := next(frames, None)) is None:
                        break
                    frame, end = following
                assert frame is not None
                found[time] = painter.paint(frame)
        except (av.FFmpegError, OSError) as error:
            raise UserError("The video is damaged.") from error
        return [found[time] for time in exact]

    def _seek(self, stamp: int) -> av.VideoFrame:
        """The last frame that starts by `stamp`, or else the first."""
        start = self._track.start_time or 0
        back = 0
        while True:
            self._container.seek(max(stamp - back, start), stream=self._track)
            shown = None
            for frame in self._container.decode(self._track):
                self._check_size(frame.width, frame.height)
                if (frame.best_effort_timestamp or 0) > stamp:
                    if shown is None and stamp - back <= start:
                        return frame
                    break
                shown = frame
            if shown is not None:
                return shown
            if stamp - back <= start:
                raise UserError("The video has no frame that can be decoded.")
            back = 2 * back + math.ceil(1 / self._track.time_base)

    def _frames_with_ends(self) -> Iterator[tuple[av.VideoFrame, Fraction]]:
        """Each frame, and when it leaves the screen, in seconds since the first one came."""
        shown = None
        clock = Fraction(0)
        for count, frame in enumerate(self._frames()):
            self._check_size(frame.width, frame.height)
            if shown is not None:
                clock += self._time_on_screen(shown, frame)
                self._check_length(clock)
                if count > self._limits.frame_rate * (clock + 1):
                    raise UserError(
                        f"The video is over the limit of {self._limits.frame_rate} frames a second."
                    )
                yield shown, clock
            shown = frame
        if shown is not None:
            clock += self._time_on_screen(shown, None)
            self._check_length(clock)
            yield shown, clock

    def _time_on_screen(self, frame: av.VideoFrame, following: av.VideoFrame | None) -> Fraction:
        assert self._track.time_base
        start = frame.best_effort_timestamp
        end = following.best_effort_timestamp if following else None
        if start is not None and end is not None and end >= start:
            return (end - start) * self._track.time_base
        # The last frame, or recordings joined end to end, whose timestamps start again.
        if frame.duration:
            return frame.duration * self._track.time_base
        return 1 / Fraction(self._track.guessed_rate or 25)

    def _frames(self) -> Iterator[av.VideoFrame]:
        reached = 0.0  # By any track: Matroska states only the longest one's duration.
        hidden = 0
        for packet in self._container.demux():
            if packet.size and packet.stream.type != "data":
                end = ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base
                reached = max(reached, float(end))
            if packet.stream is self._track:
                frames = self._track.decode(packet)
                hidden += 1 - len(frames)
                if hidden > _MAX_HIDDEN_FRAMES:
                    raise UserError(f"The video hides over {_MAX_HIDDEN_FRAMES:,} of its frames.")
                yield from frames
        is_exact = _CONTAINERS_WITH_EXACT_DURATION & set(self._container.format.name.split(","))
        if is_exact and reached < self.seconds - 1:
            raise UserError(f"The file is cut short: it has {reached:.1f} of {self.seconds:.1f} s.")

    def _check_length(self, seconds: float | Fraction) -> None:
        if seconds > self._limits.seconds:
            raise UserError(f"The video is longer than the limit of {self._limits.seconds:,} s.")

    def _check_size(self, width: int, height: int) -> None:
        if width * height > self._limits.pixels:
            raise UserError(
                f"The video is {width} x {height}, "
                f"over the limit of {self._limits.pixels:,} pixels a frame."
            )


class _Painter:
    """Turns frames into RGB pictures of one size, turned and mirrored as a player shows them."""

    def __init__(self, first: av.VideoFrame, size: tuple[int, int]) -> None:
        # The display matrix moves (x, y) to (a x + c y, b x + d y).
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        down, across = (b, c) if self._transposed else (d, a)
        self._flipped_axes = tuple(axis for axis, sign in enumerate((down, across)) if sign < 0)
        self._height, self._width = reversed(size) if self._transposed else size
        self._reformatter = VideoReformatter()

    def paint(self, frame: av.VideoFrame) -> Picture:
        picture = self._reformatter.reformat(
            frame,
            self._width,
            self._height,
            "rgb24",
            interpolation=_SCALING,
            src_color_range=frame.color_range,
            threads=1,
        ).to_ndarray()
        if self._transposed:
            picture = picture.swapaxes(0, 1)
        return np.array(np.flip(picture, self._flipped_axes), np.uint8, order="C")


@contextlib.contextmanager
def open_clip(path: Path, limits: Limits = DEFAULT_LIMITS) -> Iterator[Clip]:
    """Opens a video by its content alone. No error names the path, so a server can pass it on."""
    if not path.is_file():
        raise UserError("There is no such video file.")
    # FFmpeg gets a nameless file, so that it reads no address, pattern or format into the name.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as nameless:
        try:
            container = av.open(
                nameless,
                "r",
                options=_decoder_options(limits),
                container_options={
                    "format_whitelist": ",".join(_CONTAINERS),
                    "protocol_whitelist": "none",
                    "max_streams": str(_MAX_TRACKS),
                    "fflags": "-genpts",  # Invented timestamps put an AVI's B-frames out of order.
                },
                io_open=_refuse_to_open,
            )
        except (av.FFmpegError, OSError) as error:
            raise UserError(
                "The file is not a video, or is damaged. "
                "Use MP4, MOV, WebM, MKV, AVI, GIF, MPEG, FLV, WMV or Ogg."
            ) from error
        with container:
            yield Clip(container, limits)


def _decoder_options(limits: Limits) -> dict[str, str]:
    """Stops the decoder before it allocates a huge frame. It counts its padding too."""
    return {"max_pixels": str(2 * limits.pixels)}


def _refuse_to_open(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise UserError("The file refers to another file or address, so it is not read.")
