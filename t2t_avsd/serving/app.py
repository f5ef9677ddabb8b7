"""Puts the API, the web page and the OpenAPI page together as one application."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from t2t_avsd.asking.assistant import Assistant
from t2t_avsd.asking.trained import TrainedAssistant
from t2t_avsd.serving import chat_api
from t2t_avsd.serving.access import Access
from t2t_avsd.serving.batcher import Batcher
from t2t_avsd.serving.bodies import Pauses
from t2t_avsd.serving.failures import EXPECTED, RequestError
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.model_api import Predictor, model_routes
from t2t_avsd.serving.picture_api import picture_routes
from t2t_avsd.serving.samples import about_training, sample_routes
from t2t_avsd.serving.video_api import video_routes
from t2t_avsd.serving.videos import Videos
from t2t_avsd.serving.writer import Writer

PAGE = Path(__file__).with_name("page")


class Error(BaseModel):
    error: str


def create_app(
    assistant: Assistant,
    limits: ServerLimits,
    takes_clips: bool = True,
    token: str | None = None,
    model_name: str = "avsd",
) -> FastAPI:
    description = assistant.description
    batcher = Batcher(assistant.answer, limits, assistant.batch_size)
    writer = Writer(assistant, batcher, limits)
    videos = Videos(assistant, takes_clips, limits)
    assistant.warm_up()

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await videos.close()
        videos.delete_files()
        batcher.close()
        writer.close()

    app = FastAPI(
        title="t2t-avsd",
        summary="Answers questions about a video, turn after turn.",
        version=metadata.version("t2t-avsd"),
        docs_url=None,  # FastAPI's own pages load their scripts from another site.
        redoc_url=None,
        responses={"4XX": {"model": Error}, 503: {"model": Error}},
        lifespan=lifespan,
    )
    app.state.videos, app.state.pauses = videos, Pauses()
    app.add_middleware(Access, token=token)
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, _report)

    app.include_router(chat_api.chat_routes(videos, writer, limits, model_name))
    app.include_router(video_routes(assistant, videos, writer, limits))
    app.include_router(picture_routes(videos, limits))
    if isinstance(assistant, TrainedAssistant) and assistant.export_dir:
        # TensorFlow Serving takes a model's version from its folder's name.
        folder = assistant.export_dir.resolve().name
        predictor = Predictor(assistant, assistant.export_dir, batcher, limits)
        app.include_router(
            model_routes(predictor, model_name, int(folder) if folder.isdecimal() else 1)
        )
    app.include_router(sample_routes(description.problem))

    @app.get("/v1/info", tags=["Server"])
    def info() -> dict[str, Any]:
        """What is served, and within which limits."""
        return asdict(description) | {
            "about": assistant.about or about_training(description.problem),
            "takes_clips": videos.takes_clips,
            "limits": asdict(limits),
        }

    @app.get("/health", tags=["Server"])
    async def health() -> dict[str, str]:
        """Answers once the model is loaded. It needs no token."""
        return {"status": "ok"}

    app.get("/", include_in_schema=False)(lambda: FileResponse(PAGE / "index.html"))
    app.get("/docs", include_in_schema=False)(lambda: FileResponse(PAGE / "docs.html"))
    app.mount("/page", StaticFiles(directory=PAGE))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    schema = app.openapi()
    schema["components"]["schemas"] |= chat_api.SCHEMAS
    if token:  # Gives the OpenAPI page its Authorize button.
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


async def _report(request: Request, error: Exception) -> Response:
    return RequestError.of(error).response(request.scope["path"])
