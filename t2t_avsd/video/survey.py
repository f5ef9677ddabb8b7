"""How long a video is, and whether it is all there, found without decoding it."""

import contextlib
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from t2t_avsd.errors import UserError
from t2t_avsd.video.damage import check_structure
from t2t_avsd.video.limits import Limits
from t2t_avsd.video.track import Track, open_track

_INDEXED = ("mov", "matroska")
_SEEKABLE = (*_INDEXED, "avi", "flv", "asf", "mpegts")
_UNKNOWN_AVI_FRAMES = 1 << 30  # What FFmpeg states when it writes to a pipe.


@dataclass(frozen=True)
class Survey:
    picture_seconds: Fraction  # From the first frame's start to the last one's end.
    sound_after: Fraction  # How long the sound goes on after that.
    can_seek: bool  # Whether a timestamp names one frame, and the demuxer can find it.
    lost_frames: int


def survey(path: Path, limits: Limits, origin: Fraction) -> Survey:
    """Refuses a file that is cut short. `origin` is the first frame's time on the file's clock."""
    # An indexed file needs only its end read, unless something is amiss there.
    with contextlib.suppress(UserError), open_track(path, limits) as track:
        if track.format in _INDEXED and (stated_end := _stated_end(track)):
            track.seek(stated_end)
            return _read_to_end(track, origin)
    with open_track(path, limits) as track:
        check_structure(path, track.format)
        return _read_to_end(track, origin)


def _read_to_end(track: Track, origin: Fraction) -> Survey:
    earlier_runs = Fraction(0)  # Where recordings are joined, a new run of the clock starts.
    run_start = run_end = origin
    reached = sound_end = last_order = None
    can_seek = track.format in _SEEKABLE
    is_torn = False
    frames = 0
    # An AVI's packets have no times of their own, so only its index shows that some are gone.
    listed_frames = len(track.stream.index_entries) if track.format == "avi" else 0
    for packet, start, end in track.packets():
        is_torn |= packet.is_corrupt and not track.is_broadcast  # It was read only in part.
        if packet.is_discard:
            continue
        reached = end if reached is None else max(reached, end)
        if packet.stream is track.stream:
            frames += 1
            if packet.pts is None:  # Such frames take their times from later packets.
                can_seek, run_start = False, min(run_start, start)
            # Matroska stores no decoding order, but key frames are never out of order.
            order = packet.pts if track.format in _INDEXED else packet.dts
            if order is not None:
                goes_back = last_order is not None and order < last_order
                goes_back &= packet.is_keyframe or track.format not in _INDEXED
                if goes_back or track.is_jump(start - run_end):
                    earlier_runs += run_end - run_start
                    run_start, run_end, can_seek = start, start, False
                last_order = order
            run_end = max(run_end, end if end > start else start + track.frame_seconds)
        elif packet.stream and packet.stream.type == "audio":
            sound_end = end
    if reached is None or not frames:
        raise UserError("The video has no frame that can be decoded.")

    stated_end = _stated_end(track)
    if reached + track.frame_seconds < stated_end - 1:
        held, stated = float(reached - track.start), float(stated_end - track.start)
        raise UserError(f"The file is cut short: it has {held:.1f} of {stated:.1f} s.")
    if is_torn or _lacks_stated_bytes(track):
        raise UserError("The file is cut short.")
    sound_after = max((sound_end or run_end) - run_end, Fraction(0))
    return Survey(
        earlier_runs + run_end - run_start,
        Fraction(0) if track.is_jump(sound_after) else sound_after,
        can_seek,
        max(track.lost_frames, listed_frames - frames),
    )


def _stated_end(track: Track) -> Fraction:
    """Where the header says that the file ends, or 0. Other containers' lengths are estimates."""
    if track.format == "mov" and track.stream.duration:
        duration = track.stream.duration * track.tick
    elif track.format in ("matroska", "flv"):
        duration = Fraction(track.container.duration or 0, av.time_base)
    else:
        return Fraction(0)
    # Some writers count from the clock's zero, and others from the first packet.
    return duration if duration > track.start or not duration else track.start + duration


def _lacks_stated_bytes(track: Track) -> bool:
    if track.format == "avi":  # FFmpeg shortens the duration by the share of bytes that is missing.
        return 0 < (track.stream.duration or 0) < track.stream.frames < _UNKNOWN_AVI_FRAMES
    if track.format == "mov" and len(index := track.stream.index_entries):
        return index[-1].pos + index[-1].size > (track.container.size or 0)
    return False
