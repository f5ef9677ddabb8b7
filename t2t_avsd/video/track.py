"""Opens a file's video track, and reads its packets and frames. The file is not trusted."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn

import av
from av.container import InputContainer
from av.stream import Disposition

from t2t_avsd.errors import UserError
from t2t_avsd.video.damage import HoleFinder
from t2t_avsd.video.limits import Limits

# FFmpeg's names for containers that hold their own pictures. Its playlists (hls, dash, concat)
# and image sequences name other files and addresses, so they must never join this list.
_CONTAINERS = ("mov", "matroska", "avi", "gif", "mpeg", "mpegts", "flv", "asf", "ogg")
_NOT_A_CLIP = Disposition.attached_pic | Disposition.dependent  # Cover art, and a photo's tiles.
_MAX_TRACKS = 64
_MAX_HIDDEN_FRAMES = 5000  # Decoded but never shown, as before the cut in a trimmed clip.
_JUMP_SECONDS = 10  # The `dts_delta_threshold` of FFmpeg's own tools.


class Track:
    """One pass over a file. Times are seconds on the file's own clock, which starts anywhere."""

    def __init__(self, container: InputContainer, limits: Limits) -> None:
        streams = [each for each in container.streams.video if not each.disposition & _NOT_A_CLIP]
        if not streams:
            raise UserError("The file has no video track.")
        self.container = container
        self.stream = max(streams, key=lambda each: bool(each.disposition & Disposition.default))
        decoder = self.stream.cctx
        if decoder is None or not self.stream.time_base:
            raise UserError("The video is in a codec that cannot be decoded.")
        limits.check_size(decoder.width, decoder.height)
        decoder.options = _decoder_options(limits)
        decoder.thread_type = "AUTO"
        self._limits = limits

        self.format = container.format.name.split(",")[0]
        # Such a file may start and stop anywhere, and its clock may jump.
        self.is_broadcast = self.format in ("mpeg", "mpegts")
        self.start = Fraction(container.start_time or 0, av.time_base)  # Of the earliest track.
        self.tick = 1 * self.stream.time_base
        self.frame_seconds = Fraction(1) / (self.stream.guessed_rate or 25)
        self.mean_frame_seconds = Fraction(1) / (self.stream.average_rate or 1 / self.frame_seconds)
        self.has_repeats = False
        self.patched: set[int | None] = set()  # The frames that the decoder made from a part.
        self._lost: dict[int | None, int] = {}  # By place in the file, which seeks may revisit.

    @property
    def lost_frames(self) -> int:
        return sum(self._lost.values())

    def is_jump(self, gap: Fraction) -> bool:
        """Whether a player would skip this much empty time, rather than wait through it."""
        return self.is_broadcast and gap > _JUMP_SECONDS

    def seek(self, time: Fraction) -> None:
        """Goes to about `time`: usually, but not always, to a key frame before it."""
        self.container.seek(math.floor(time / self.tick), stream=self.stream)

    def packets(self) -> Iterator[tuple[av.Packet, Fraction, Fraction]]:
        """Every track's packets, each with its start and end."""
        holes = HoleFinder(self.format)
        start = Fraction(0)
        for packet in self.container.demux():
            stream = packet.stream
            stamp = packet.dts if packet.pts is None else packet.pts
            is_drain = stamp is None and not packet.size
            if is_drain or stream is None or stream.type == "data":
                continue
            missing = holes.seconds_before(packet)
            if missing > self.mean_frame_seconds and not self.is_jump(missing):
                self._lost[packet.pos] = math.ceil(missing / self.mean_frame_seconds)
            start = start if stamp is None else stamp * stream.time_base
            yield packet, start, start + (packet.duration or 0) * stream.time_base

    def frames(self, after_seek: bool = False) -> Iterator[av.VideoFrame]:
        """The frames in the order shown, without those that cannot be decoded."""
        hidden = 0
        has_begun = not self.is_broadcast  # Its first packets may lean on ones never recorded.
        awaited: list[tuple[int, int | None]] = []  # Packets' times and places.
        for packet in self._own_packets(after_seek):
            if packet is not None and packet.pts is not None and not packet.is_discard:
                awaited.append((packet.pts, packet.pos))
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                if has_begun and packet is not None:
                    self._lost[packet.pos] = 1
                continue
            hidden += 1 - len(frames)
            if hidden > _MAX_HIDDEN_FRAMES:
                raise UserError(f"The video hides over {_MAX_HIDDEN_FRAMES:,} of its frames.")
            for frame in frames:
                self._limits.check_size(frame.width, frame.height)
                has_begun = True
                stamp = frame.best_effort_timestamp
                awaited = [(pts, pos) for pts, pos in awaited if stamp is not None and pts > stamp]
                if frame.is_corrupt or frame.decode_error_flags:
                    self.patched.add(stamp)
                yield frame
        if not self.is_broadcast:  # A drain that meets a bad frame may stop with no error.
            self._lost.update((pos, 1) for _, pos in awaited)

    def _own_packets(self, after_seek: bool) -> Iterator[av.Packet | None]:
        """What the decoder is to be given. The closing None drains it."""
        key_start = None
        for packet, start, _ in self.packets():
            if packet.stream is not self.stream:
                continue
            if key_start is None and packet.is_keyframe:
                key_start = start
            if not packet.size:  # Theora's way to repeat a frame, which a decoder refuses.
                self.has_repeats = True
            elif not after_seek or (key_start is not None and start >= key_start):
                yield packet
        yield None


@contextlib.contextmanager
def open_track(path: Path, limits: Limits) -> Iterator[Track]:
    """Opens a video by its content alone. FFmpeg's errors become a `UserError` with no path."""
    try:
        named = path.open("rb")
    except OSError as error:
        raise UserError(f"The file cannot be read: {error.strerror}.") from error
    # FFmpeg gets a nameless file, so that it reads no address, pattern or format into the name.
    with named, open(named.fileno(), "rb", closefd=False) as nameless:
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
                "The file is not a video, or is damaged or cut short. "
                "Use MP4, MOV, WebM, MKV, AVI, GIF, MPEG, FLV, WMV or Ogg."
            ) from error
        try:
            with container:
                yield Track(container, limits)
        except (av.FFmpegError, OSError) as error:
            raise UserError("The file is damaged or cut short.") from error


def _decoder_options(limits: Limits) -> dict[str, Any]:
    """Stops the decoder before it allocates a huge frame. It counts its padding too."""
    return {"max_pixels": str(2 * limits.pixels)}


def _refuse_to_open(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise UserError("The file refers to another file or address, so it is not read.")
