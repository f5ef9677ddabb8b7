"""Uploaded videos. Each is read once, and only the model's encoding of it is kept."""

import asyncio
import contextlib
import logging
import secrets
import tempfile
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import HTTPException

from t2t_avsd.chat import Assistant, Tensors
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.data.feature_files import load_frames
from t2t_avsd.errors import UserError
from t2t_avsd.extractors import Extractor
from t2t_avsd.serving.bodies import Body, Capacity
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.video.decoding import Limits
from t2t_avsd.video.extraction import extract_features

RECORD_BYTES = 10_000  # Charged for every video, so that failed and tiny ones are evicted too.


@dataclass
class Video:
    id: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    progress: float | None = None  # From 0 to 1, once its turn has come.
    encoded: Tensors | None = None
    failure: tuple[int, str] | None = None  # An HTTP status and a message.
    size: int = 0  # Bytes charged to the cache.
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def ready(self) -> Tensors:
        if self.failure:
            raise HTTPException(*self.failure)
        if self.encoded is None:
            raise HTTPException(409, "The video is still being read.", {"Retry-After": "1"})
        return self.encoded


Reader = Callable[[Path, Video], dict[str, Frames]]


class Videos:
    """Past the cache's size, the videos used longest ago are forgotten."""

    def __init__(
        self, assistant: Assistant, extractors: dict[str, Extractor], limits: ServerLimits
    ) -> None:
        """`extractors` has one for each stream, or none if the server takes no clips."""
        self._assistant, self._extractors, self._limits = assistant, extractors, limits
        self._videos: OrderedDict[str, Video] = OrderedDict()
        self._cached_bytes = 0
        self._capacity = Capacity(limits.uploads_at_once, "other videos")
        self._reader = ThreadPoolExecutor(1, "videos")
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    @property
    def takes_clips(self) -> bool:
        return bool(self._extractors)

    async def add_clip(self, body: Body) -> Video:
        if not self.takes_clips:
            raise UserError("The server has no extractor for this model: send a .npy of features.")
        return await self._add(body, self._read_clip)

    async def add_features(self, body: Body) -> Video:
        if len(self._assistant.description.streams) > 1:
            raise UserError("This model reads several streams: send a clip, or use :predict.")
        return await self._add(body, self._read_features)

    def get(self, video_id: str) -> Video:
        if video_id not in self._videos:
            raise HTTPException(
                404, "No video has this id. It may have been evicted: send it anew."
            )
        self._videos.move_to_end(video_id)
        return self._videos[video_id]

    def remove(self, video: Video) -> None:
        """Also stops its extraction."""
        self._cached_bytes -= self._videos.pop(video.id).size

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._tasks)
        self._reader.shutdown()

    async def _add(self, body: Body, read: Reader) -> Video:
        self._check_open()
        with contextlib.ExitStack() as held:
            held.enter_context(self._capacity.hold(1))
            path = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="t2t-avsd-")), "file")
            with path.open("wb") as file:
                async for chunk in body.chunks():
                    self._check_open()
                    file.write(chunk)
            video = Video()
            self._videos[video.id] = video
            task = asyncio.create_task(self._finish(video, path, read, held.pop_all()))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return video

    async def _finish(
        self, video: Video, path: Path, read: Reader, held: contextlib.ExitStack
    ) -> None:
        size = RECORD_BYTES
        with held:
            try:
                work = self._reader.submit(self._encode, video, path, read)
                video.encoded, size = await asyncio.wrap_future(work)
            except UserError as error:
                video.failure = 400, str(error).replace(str(path), "The file")
            except HTTPException as error:
                video.failure = error.status_code, error.detail
            except Exception:
                logging.getLogger(__name__).exception("Reading a video failed.")
                video.failure = 500, "The server failed to read the video."
        video.done.set()
        if video.id in self._videos:
            self._videos.move_to_end(video.id)
            video.size = size
            self._cached_bytes += size
            while self._cached_bytes > self._limits.cache_bytes:
                self.remove(next(old for old in self._videos.values() if old.done.is_set()))

    def _encode(self, video: Video, path: Path, read: Reader) -> tuple[Tensors, int]:
        self._report(video, 0.0)
        encoded = self._assistant.encode(read(path, video))
        size = RECORD_BYTES + sum(tensor.numpy().nbytes for tensor in encoded.values())
        if size > self._limits.cache_bytes:
            raise HTTPException(413, "The video alone is larger than the server's cache.")
        self._report(video, 1.0)
        return encoded, size

    def _read_clip(self, path: Path, video: Video) -> dict[str, Frames]:
        own = self._limits
        limits = Limits(own.clip_seconds, own.clip_pixels, own.clip_frame_rate)
        features: dict[str, Frames] = {}

        def report(fraction: float) -> None:
            self._report(video, (len(features) + fraction) / len(self._extractors))

        for stream, extractor in self._extractors.items():
            features[stream] = extract_features(path, extractor, report, limits)
        return features

    def _read_features(self, path: Path, video: Video) -> dict[str, Frames]:
        [stream] = self._assistant.description.streams
        return {stream.name: load_frames(path, stream.width)}

    def _report(self, video: Video, progress: float) -> None:
        """Runs on the reader's thread, where an exception stops the extraction."""
        self._check_open()
        if video.id not in self._videos:
            raise HTTPException(404, "The video was deleted.")
        video.progress = progress

    def _check_open(self) -> None:
        if self._closed:
            raise HTTPException(503, "The server is shutting down.")
