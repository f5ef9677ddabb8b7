"""Uploaded videos. Each is read once, and only what the model needs of it is kept."""

import asyncio
import contextlib
import hashlib
import logging
import secrets
import tempfile
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fastapi import HTTPException

from t2t_avsd.asking.assistant import Assistant, Video
from t2t_avsd.errors import UserError
from t2t_avsd.serving.bodies import Capacity
from t2t_avsd.serving.limits import MB, ServerLimits
from t2t_avsd.serving.memory import given_back

RECORD_BYTES = 10_000  # Charged for every video, so that failed and tiny ones are evicted too.
ID_PATTERN = r"[A-Za-z0-9_-]{22}"
_ID_BYTES = 300
_CLIP, _FEATURES = "upload", "upload.npy"


class _Content(NamedTuple):
    """Two uploads that agree in all of this are one."""

    digest: bytes
    name: str
    is_kept: bool  # Whether the file stays on the disk.


@dataclass(eq=False)
class Upload:
    """Each client that sent it has an id of its own, so that none can delete another's."""

    content: _Content
    ids: set[str] = field(default_factory=set)
    is_cached: bool = False  # It stays without an id, for a client that will send it again.
    progress: float | None = None  # From 0 to 1, once its turn has come.
    encoded: Video | None = None
    failure: tuple[int, str] | None = None  # An HTTP status and a message.
    clip: Path | None = None  # If it is kept. The file lasts as long as `encoded`.
    size: int = 0  # Bytes charged to the cache.
    stored: int = 0  # Bytes charged to the disk.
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
        self._uploads: OrderedDict[Upload, None] = OrderedDict()  # The latest used is last.
        self._by_id: dict[str, Upload] = {}
        self._by_content: dict[_Content, Upload] = {}
        self._cached_bytes = self._stored_bytes = 0
        conversations = limits.cache_bytes // 2 if assistant.reads_pictures else 0
        assistant.limit_cache(conversations)
        self._cache_bytes = limits.cache_bytes - conversations
        self._capacity = Capacity(limits.uploads_at_once, "other videos")
        self._readers = ThreadPoolExecutor(limits.reads_at_once, "videos")
        self._tasks: set[asyncio.Task[None]] = set()
        self._folders: weakref.WeakSet[tempfile.TemporaryDirectory[str]] = weakref.WeakSet()
        self._closed = False

    async def add_clip(self, chunks: AsyncIterator[bytes], keep: bool = False) -> str:
        """Gives its id, once it has all arrived. With `keep`, any model keeps the file."""
        if not self.takes_clips:
            raise UserError("The server has no extractor for this model: send a .npy of features.")
        return await self._add(chunks, _CLIP, keep or self._assistant.reads_pictures)

    async def add_whole_clip(self, clip: bytes) -> str:
        """A clip that is known takes no place among the uploads, and never touches the disk."""
        if len(clip) > self._limits.upload_bytes:
            limit = f"{self._limits.upload_bytes:,} bytes"
            raise HTTPException(413, f"The video is over the limit of {limit}.")
        digest = (await asyncio.to_thread(hashlib.sha256, clip)).digest()
        if known := self._by_content.get(_Content(digest, _CLIP, self._assistant.reads_pictures)):
            return self._new_id(known)
        return await self.add_clip(_in_chunks(clip))

    async def add_features(self, chunks: AsyncIterator[bytes]) -> str:
        if self._assistant.reads_pictures:
            raise UserError("This model looks at the pictures themselves: send a clip.")
        if len(self._assistant.description.streams) > 1:
            raise UserError("This model reads several streams: send a clip, or use :predict.")
        return await self._add(chunks, _FEATURES, False)

    def get(self, video_id: str) -> Upload:
        if video_id not in self._by_id:
            raise HTTPException(
                404, "No video has this id. It may have been evicted: send it anew."
            )
        self._uploads.move_to_end(self._by_id[video_id])
        return self._by_id[video_id]

    async def wait(self, video_id: str) -> Upload:
        """Until it can be asked about. If it fails, or the wait is cancelled, the id is let go."""
        upload = self.get(video_id)
        try:
            await upload.done.wait()
            upload.ready()
        except BaseException:
            self.release(video_id)
            raise
        return upload

    def release(self, video_id: str) -> None:
        """A video that nobody else wants is forgotten, which also stops its extraction."""
        if upload := self._by_id.pop(video_id, None):
            upload.ids.remove(video_id)
            if not upload.ids and not upload.is_cached:
                self._forget(upload)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*self._tasks)
        self._readers.shutdown()

    def delete_files(self) -> None:
        """For when the server has stopped. Any thread may call it."""
        for folder in list(self._folders):
            folder.cleanup()

    async def _add(self, chunks: AsyncIterator[bytes], name: str, is_kept: bool) -> str:
        self._check_open()
        with contextlib.ExitStack() as place, contextlib.ExitStack() as folder:
            place.enter_context(self._capacity.hold(1))
            temporary = tempfile.TemporaryDirectory(prefix="t2t-avsd-")
            self._folders.add(temporary)
            path, digest = Path(folder.enter_context(temporary), name), hashlib.sha256()
            with path.open("wb") as file:
                async for chunk in chunks:
                    self._check_open()
                    file.write(chunk)
                    digest.update(chunk)
            content = _Content(digest.digest(), name, is_kept)
            if content not in self._by_content:
                upload = self._by_content[content] = Upload(content)
                self._uploads[upload] = None
                finishing = self._finish(upload, path, place.pop_all(), folder.pop_all())
                self._tasks.add(task := asyncio.create_task(finishing))
                task.add_done_callback(self._tasks.discard)
        return self._new_id(self._by_content[content])

    def _new_id(self, upload: Upload) -> str:
        video_id = secrets.token_urlsafe(16)
        upload.ids.add(video_id)
        self._by_id[video_id] = upload
        self._uploads.move_to_end(upload)
        self._evict(spared=upload)
        return video_id

    async def _finish(
        self, upload: Upload, path: Path, place: contextlib.ExitStack, folder: contextlib.ExitStack
    ) -> None:
        with place, folder:
            try:
                reading = self._readers.submit(self._read, upload, path)
                upload.encoded = await asyncio.wrap_future(reading)
                if upload.content.is_kept:
                    # The file lasts until its last question has been answered, even if evicted.
                    upload.clip = path
                    weakref.finalize(upload.encoded, folder.pop_all().close)
            except UserError as error:
                reason = str(error).removeprefix(f"{path}: ")
                upload.failure = 400, reason.replace(str(path), "The file")
            except HTTPException as error:
                upload.failure = error.status_code, error.detail
            except Exception:
                logging.getLogger(__name__).exception("Reading a video failed.")
                upload.failure = 500, "The server failed to read the video."
        upload.done.set()
        if upload in self._uploads:
            self._uploads.move_to_end(upload)
            if upload.failure:  # Sent again, it is read again.
                del self._by_content[upload.content]
            upload.size = RECORD_BYTES + (upload.encoded.size if upload.encoded else 0)
            upload.stored = path.stat().st_size if upload.clip else 0
            self._cached_bytes += upload.size
            self._stored_bytes += upload.stored
            self._evict(spared=upload)

    def _evict(self, spared: Upload) -> None:
        while (
            self._cached_bytes + _ID_BYTES * len(self._by_id) > self._cache_bytes
            or self._stored_bytes > self._limits.disk_bytes
        ):
            others = (old for old in self._uploads if old.done.is_set() and old is not spared)
            if oldest := next(others, None):
                self._forget(oldest)
            elif len(spared.ids) > 1:  # One video has been sent so often that its ids fill it.
                self.release(next(each for each in self._by_id if each in spared.ids))
            else:
                return

    def _forget(self, upload: Upload) -> None:
        del self._uploads[upload]
        for video_id in upload.ids:
            del self._by_id[video_id]
        if self._by_content.get(upload.content) is upload:
            del self._by_content[upload.content]
        self._cached_bytes -= upload.size
        self._stored_bytes -= upload.stored

    @given_back()
    def _read(self, upload: Upload, path: Path) -> Video:
        self._report(upload, 0.0)
        encoded = self._assistant.read(
            path, lambda done: self._report(upload, done), self._limits.of_clips
        )
        if RECORD_BYTES + encoded.size > self._cache_bytes:
            raise HTTPException(413, "The video alone is larger than the server's cache.")
        self._report(upload, 1.0)
        return encoded

    def _report(self, upload: Upload, progress: float) -> None:
        """Runs on a reader's thread, where an exception stops the extraction."""
        self._check_open()
        if upload not in self._uploads:
            raise HTTPException(404, "The video was deleted.")
        upload.progress = progress

    def _check_open(self) -> None:
        if self._closed:
            raise HTTPException(503, "The server is shutting down.")


async def _in_chunks(content: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(content), MB):
        yield content[start : start + MB]
        await asyncio.sleep(0)  # Other requests go on while it is written.
