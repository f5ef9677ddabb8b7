"""Uploaded videos. Each is read once, and only what the model needs of it is kept."""

import asyncio
import contextlib
import logging
import secrets
import tempfile
import weakref
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import HTTPException

from t2t_avsd.asking.assistant import Assistant, Video
from t2t_avsd.errors import UserError
from t2t_avsd.serving.bodies import Body, Capacity
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.video.limits import Limits

RECORD_BYTES = 10_000  # Charged for every video, so that failed and tiny ones are evicted too.


@dataclass
class Upload:
    id: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    progress: float | None = None  # From 0 to 1, once its turn has come.
    encoded: Video | None = None
    failure: tuple[int, str] | None = None  # An HTTP status and a message.
    size: int = 0  # Bytes charged to the cache.
    stored: int = 0  # Bytes of the clip, if it is kept on the disk.
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def ready(self) -> Video:
        if self.failure:
            raise HTTPException(*self.failure)
        if self.encoded is None:
            raise HTTPException(409, "The video is still being read.", {"Retry-After": "1"})
        return self.encoded


class Videos:
    """Past the cache's size or the disk's, the videos used longest ago are forgotten."""

    def __init__(self, assistant: Assistant, takes_clips: bool, limits: ServerLimits) -> None:
        self._assistant, self.takes_clips, self._limits = assistant, takes_clips, limits
        self._videos: OrderedDict[str, Upload] = OrderedDict()
        self._cached_bytes = self._stored_bytes = 0
        self._capacity = Capacity(limits.uploads_at_once, "other videos")
        self._reader = ThreadPoolExecutor(1, "videos")
        self._tasks: set[asyncio.Task[None]] = set()
        self._folders: weakref.WeakSet[tempfile.TemporaryDirectory[str]] = weakref.WeakSet()
        self._closed = False

    async def add_clip(self, body: Body) -> Upload:
        if not self.takes_clips:
            raise UserError("The server has no extractor for this model: send a .npy of features.")
        return await self._add(body, "upload")

    async def add_features(self, body: Body) -> Upload:
        if self._assistant.reads_pictures:
            raise UserError("This model looks at the pictures themselves: send a clip.")
        if len(self._assistant.description.streams) > 1:
            raise UserError("This model reads several streams: send a clip, or use :predict.")
        return await self._add(body, "upload.npy")

    def get(self, video_id: str) -> Upload:
        if video_id not in self._videos:
            raise HTTPException(
                404, "No video has this id. It may have been evicted: send it anew."
            )
        self._videos.move_to_end(video_id)
        return self._videos[video_id]

    def remove(self, video: Upload) -> None:
        """Also stops its extraction."""
        del self._videos[video.id]
        self._cached_bytes -= video.size
        self._stored_bytes -= video.stored
        video.encoded, video.failure = None, (404, "The video was deleted.")

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._tasks)
        self._reader.shutdown()

    def delete_files(self) -> None:
        """For when the server has stopped. Any thread may call it."""
        for folder in list(self._folders):
            folder.cleanup()

    async def _add(self, body: Body, name: str) -> Upload:
        self._check_open()
        with contextlib.ExitStack() as place, contextlib.ExitStack() as folder:
            place.enter_context(self._capacity.hold(1))
            temporary = tempfile.TemporaryDirectory(prefix="t2t-avsd-")
            self._folders.add(temporary)
            path = Path(folder.enter_context(temporary), name)
            with path.open("wb") as file:
                async for chunk in body.chunks():
                    self._check_open()
                    file.write(chunk)
            video = Upload()
            self._videos[video.id] = video
            task = asyncio.create_task(self._finish(video, path, place.pop_all(), folder.pop_all()))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return video

    async def _finish(
        self, video: Upload, path: Path, place: contextlib.ExitStack, folder: contextlib.ExitStack
    ) -> None:
        encoded, stored = None, 0
        with place, folder:
            try:
                encoded = await asyncio.wrap_future(self._reader.submit(self._read, video, path))
                if self._assistant.reads_pictures:
                    # The file lasts until its last question has been answered, even if evicted.
                    stored = path.stat().st_size
                    weakref.finalize(encoded, folder.pop_all().close)
            except UserError as error:
                reason = str(error).removeprefix(f"{path}: ")
                video.failure = 400, reason.replace(str(path), "The file")
            except HTTPException as error:
                video.failure = error.status_code, error.detail
            except Exception:
                logging.getLogger(__name__).exception("Reading a video failed.")
                video.failure = 500, "The server failed to read the video."
        if video.id in self._videos:
            self._videos.move_to_end(video.id)
            video.encoded, video.stored = encoded, stored
            video.size = RECORD_BYTES + (encoded.size if encoded else 0)
            self._cached_bytes += video.size
            self._stored_bytes += stored
        video.done.set()
        limits = self._limits
        while self._cached_bytes > limits.cache_bytes or self._stored_bytes > limits.disk_bytes:
            self.remove(next(old for old in self._videos.values() if old.done.is_set()))

    def _read(self, video: Upload, path: Path) -> Video:
        own = self._limits
        self._report(video, 0.0)
        limits = Limits(own.clip_seconds, own.clip_pixels, own.clip_frame_rate)
        encoded = self._assistant.read(path, lambda done: self._report(video, done), limits)
        if RECORD_BYTES + encoded.size > own.cache_bytes:
            raise HTTPException(413, "The video alone is larger than the server's cache.")
        self._report(video, 1.0)
        return encoded

    def _report(self, video: Upload, progress: float) -> None:
        """Runs on the reader's thread, where an exception stops the extraction."""
        self._check_open()
        if video.id not in self._videos:
            raise HTTPException(404, "The video was deleted.")
        video.progress = progress

    def _check_open(self) -> None:
        if self._closed:
            raise HTTPException(503, "The server is shutting down.")
