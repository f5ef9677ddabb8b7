"""A video file's pictures, as a player shows them and at the times that it shows them."""

import contextlib
import itertools
import logging
import math
import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av

from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.video.limits import DEFAULT_LIMITS, Limits
from t2t_avsd.video.painting import Painter, orientation
from t2t_avsd.video.survey import survey
from t2t_avsd.video.track import Track, open_track

_MIN_LEAD = Fraction(1, 2)  # Seconds. Encoders' delays put most sound a little before the picture.
_MAX_LOST_SHARE = 0.1
_WORTH_A_SEEK = 3  # Seconds. A seek goes back to a key frame, so a near time is better decoded to.

# Frames, each with the time at which it leaves the screen.
_Timeline = Iterator[tuple[av.VideoFrame, Fraction]]


class Clip:
    """An open video, which can be read any number of times. `open_clip` makes one.

    Attributes:
        seconds: The length that a player shows.
        picture_seconds: When the last frame ends, which is sooner if the sound goes on.
        aspect: Width over height, as a player shows it.
        size: The bytes of memory that it holds, which are its first frame's.
    """

    def __init__(self, path: Path, limits: Limits, name: str) -> None:
        self._path, self._limits, self._name = path, limits, name
        with open_track(path, limits) as track:
            first = next(track.frames(), None)
            if first is None:  # The decoder's own size guard looks like any other failure.
                raise UserError(
                    f"The video is damaged, or over the limit of {limits.pixels:,} pixels."
                )
            self._first = first
            self._origin = (first.best_effort_timestamp or 0) * track.tick
            lead = self._origin - track.start
            # An AVI's tracks start together, whatever its frames' times say.
            is_late = lead >= _MIN_LEAD and not track.is_jump(lead) and track.format != "avi"
            self._lead = max(lead, Fraction(0)) if is_late or track.lost_frames else Fraction(0)
            self._frame_seconds = track.mean_frame_seconds
            aspect = first.width * float(track.stream.sample_aspect_ratio or 1) / first.height
        self.size = sum(plane.buffer_size for plane in first.planes)
        transposed, _ = orientation(first)
        self.aspect = 1 / aspect if transposed else aspect

        self._survey = survey(path, limits, self._origin)
        self._end = self._lead + self._survey.picture_seconds
        limits.check_length(self._end)
        self._noted_frames = 0
        self._note_loss(self._survey.lost_frames)
        self.picture_seconds = float(self._end)
        self.seconds = float(self._end + self._survey.sound_after)

    def pictures(self, rate: float, size: tuple[int, int]) -> Generator[Picture]:
        """Picture k is the frame on screen at (k + 1/2) / rate, stretched to (height, width).

        FFmpeg's `fps` filter picks the same frames. The shortest clip still gives one picture.
        """
        exact_rate = _exact(rate)
        painter = Painter(self._first, size)
        frame, count = self._first, 0
        with self._reading() as track:
            for frame, end in self._timeline(track):
                due = math.floor(end * exact_rate + Fraction(1, 2))
                for _ in range(count, due):
                    yield painter.paint(frame)
                count = max(count, due)
        if count == 0:
            yield painter.paint(frame)

    def pictures_at(self, times: Sequence[float], size: tuple[int, int]) -> list[Picture]:
        """The frame on screen at each time, as `pictures` gives it. Past the end, the last one.

        At the very instant that one frame follows another, it is the earlier of the two.
        """
        painter = Painter(self._first, size)
        found = {}
        # The first track stays at the start, for when no seek finds an early enough frame.
        with self._reading() as track, self._reading() as seeker:
            timeline = from_start = self._timeline(track)
            frame, end = self._first, Fraction(0)
            for time in sorted(set(times)):
                moment = _exact(min(time, self._limits.seconds))
                if self._survey.can_seek and min(moment, self._end) - end > _WORTH_A_SEEK:
                    timeline = self._timeline_from(seeker, min(moment, self._end)) or from_start
                while end < moment and (following := next(timeline, None)):
                    frame, end = following
                found[time] = painter.paint(frame)
        return [found[time].copy() for time in times]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Track]:
        with open_track(self._path, self._limits) as track:
            yield track
        self._note_loss(track.lost_frames, len(track.patched))

    def _note_loss(self, lost: int, patched: int = 0) -> None:
        self._check_loss(lost)
        if lost + patched > self._noted_frames:
            self._noted_frames = lost + patched
            logging.getLogger(__name__).warning(
                "Warning: %r has lost all or part of %d of its frames.", self._name, lost + patched
            )

    def _timeline(self, track: Track) -> _Timeline:
        return self._timed(track, track.frames(), self._lead)

    def _timeline_from(self, track: Track, moment: Fraction) -> _Timeline | None:
        """Starts with a frame that comes on screen before `moment`, if a seek finds one."""
        offset = self._lead - self._origin  # From the file's clock to a player's.
        back = 0
        while moment - back > self._lead:
            track.seek(moment - back - offset)
            frames = track.frames(after_seek=True)
            first = next(frames, None)
            if first is not None and first.best_effort_timestamp is not None:
                start = first.best_effort_timestamp * track.tick + offset
                if start < moment:
                    return self._timed(track, itertools.chain([first], frames), start)
            back = 2 * back + 1
        return None

    def _timed(self, track: Track, frames: Iterator[av.VideoFrame], start: Fraction) -> _Timeline:
        clock = start
        pairs = itertools.pairwise(itertools.chain(frames, [None]))
        for count, (frame, following) in enumerate(pairs, 1):
            assert frame is not None
            clock += _time_on_screen(track, frame, following)
            if following is None and (track.lost_frames or track.has_repeats):
                clock = max(clock, self._end)
            self._limits.check_length(clock)
            self._limits.check_rate(count, clock - start)
            self._check_loss(track.lost_frames)
            yield frame, clock

    def _check_loss(self, frames: int) -> None:
        if frames > max(1, _MAX_LOST_SHARE * self._survey.picture_seconds / self._frame_seconds):
            raise UserError(f"The video is damaged: over {_MAX_LOST_SHARE:.0%} of it is lost.")


@contextlib.contextmanager
def open_clip(path: Path, limits: Limits = DEFAULT_LIMITS) -> Iterator[Clip]:
    """Opens a video by its content alone. No error names the path, so a server can pass it on."""
    with rereadable(path) as file:
        yield Clip(file, limits, path.name)


@contextlib.contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of what a pipe holds."""
    if path.is_file():
        yield path
        return
    if not path.is_fifo():
        raise UserError("There is no such video file.")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        with path.open("rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        if not copy.stat().st_size:
            raise UserError("The pipe is empty. It can be read only once: save it to a file.")
        yield copy


def _time_on_screen(
    track: Track, frame: av.VideoFrame, following: av.VideoFrame | None
) -> Fraction:
    own = frame.duration * track.tick if frame.duration > 0 else track.frame_seconds
    start = frame.best_effort_timestamp
    end = following.best_effort_timestamp if following else None
    if start is None or end is None:
        return own
    step = (end - start) * track.tick
    # Recordings joined end to end have timestamps that start again, or leap ahead.
    return own if step < 0 or track.is_jump(step - own) else step


def _exact(number: float) -> Fraction:
    return Fraction(float(number)).limit_denominator(1_000_000)
