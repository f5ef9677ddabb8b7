"""The routes that show a kept clip: the file itself, stills, and a copy that any browser plays."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect

from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.serving.bodies import Capacity, while_connected
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.memory import given_back
from t2t_avsd.serving.videos import Upload, Videos
from t2t_avsd.video.decoding import Clip, open_clip
from t2t_avsd.video.encoding import fitted_size, jpeg_url, write_video

_STILL_SIDE, _MOST_STILLS = 240, 64
_PREVIEW_SIDE, _PREVIEW_RATE, _PREVIEW_PICTURES = 480, 15, 3600

Second = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def picture_routes(videos: Videos, limits: ServerLimits) -> APIRouter:
    router = APIRouter(prefix="/v1/videos/{video_id}", tags=["Videos"])
    stills = Capacity(limits.stills_at_once, "other frames")
    previews = Capacity(limits.previews_at_once, "other previews")

    def kept(video_id: str) -> tuple[Upload, Path]:
        """The file is there for as long as the upload is held."""
        upload = videos.get(video_id)
        upload.ready()
        if not upload.clip:
            raise HTTPException(409, "The clip was not kept. Send it with keep=true.")
        return upload, upload.clip

    async def decoded[Result](video_id: str, use: Callable[[Clip], Result]) -> Result:
        @given_back()
        def work(upload: Upload, path: Path) -> Result:
            with open_clip(path, limits.of_clips) as clip:
                return use(clip)

        return await asyncio.to_thread(work, *kept(video_id))

    @router.get("/clip", response_class=FileResponse)
    async def clip_file(video_id: str) -> Response:
        """The file as it was sent."""
        upload, path = kept(video_id)
        held = BackgroundTask(upload.ready)  # Which keeps the file until it has been sent.
        return FileResponse(path, media_type="application/octet-stream", background=held)

    @router.get("/frames")
    async def frames(
        video_id: str, time: Annotated[list[Second], Query(max_length=_MOST_STILLS)]
    ) -> list[str]:
        """A small JPEG, as a data URL, of the frame at each `time` in seconds."""

        def look(clip: Clip) -> list[str]:
            size = fitted_size(clip.aspect, _STILL_SIDE)
            return list(map(jpeg_url, clip.pictures_at(time, size)))

        with stills.hold(1):
            return await decoded(video_id, look)

    @router.get("/preview", response_class=Response)
    async def preview(video_id: str, request: Request) -> Response:
        """A small, silent copy in H.264, for a browser that cannot play the clip."""
        is_over = threading.Event()
        with previews.hold(1), contextlib.ExitStack() as ending:
            ending.callback(is_over.set)
            async with while_connected(request):
                content = await decoded(video_id, lambda clip: _preview(clip, is_over))
        return Response(content, media_type="video/mp4")

    return router


def _preview(clip: Clip, is_over: threading.Event) -> bytes:
    rate = min(_PREVIEW_RATE, _PREVIEW_PICTURES / (clip.picture_seconds or 1))

    def pictures() -> Iterator[Picture]:
        for picture in clip.pictures(rate, fitted_size(clip.aspect, _PREVIEW_SIDE)):
            if is_over.is_set():
                raise ClientDisconnect
            yield picture

    return mp4_of(pictures(), rate)


def mp4_of(pictures: Iterable[Picture], rate: float) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        write_video(pictures, path, rate)
        return path.read_bytes()
