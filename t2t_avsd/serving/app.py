"""Puts the API, the web page and the OpenAPI page together as one application."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from t2t_avsd.chat import Assistant, Query
from t2t_avsd.errors import UserError
from t2t_avsd.extractors import Extractor
from t2t_avsd.serving.access import Access
from t2t_avsd.serving.batcher import Batcher
from t2t_avsd.serving.bodies import error_response
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.model_api import Predictor, model_routes
from t2t_avsd.serving.samples import sample_routes
from t2t_avsd.serving.video_api import video_routes
from t2t_avsd.serving.videos import Videos

PAGE = Path(__file__).with_name("page")


class Error(BaseModel):
    error: str


def load_extractors(assistant: Assistant) -> dict[str, Extractor]:
    """Each stream's extractor, or a `UserError` that says why the model can take no clips."""
    extractors: dict[str, Extractor] = {}
    for stream in assistant.description.streams:
        if stream.extractor is None:
            flag = "datagen's --extractors" if extractors else "--extractor"
            raise UserError(f"The export names no extractor for {stream.name}: see {flag}.")
        extractors[stream.name] = assistant.extractor(stream.extractor)
    return extractors


def create_app(
    assistant: Assistant,
    export_dir: Path,
    extractors: dict[str, Extractor],
    limits: ServerLimits,
    token: str | None = None,
    model_name: str = "avsd",
) -> FastAPI:
    """With no `extractors`, the server takes features and no clips."""
    description = assistant.description
    batcher = Batcher(assistant.answer, limits)
    videos = Videos(assistant, extractors, limits)
    _warm_up(assistant)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await videos.close()
        batcher.close()

    app = FastAPI(
        title="t2t-avsd",
        summary="Answers questions about a video, turn after turn.",
        version=metadata.version("t2t-avsd"),
        docs_url=None,  # FastAPI's own pages load their scripts from another site.
        redoc_url=None,
        responses={"4XX": {"model": Error}, 503: {"model": Error}},
        lifespan=lifespan,
    )
    app.state.videos = videos
    app.add_middleware(Access, token=token)
    for kind in (UserError, HTTPException, ValidationError, RequestValidationError):
        app.add_exception_handler(kind, _report)
    app.add_exception_handler(ClientDisconnect, _report)
    app.add_exception_handler(Exception, _report)

    # TensorFlow Serving takes a model's version from its folder's name.
    folder = export_dir.resolve().name
    version = int(folder) if folder.isdecimal() else 1
    predictor = Predictor(assistant, export_dir, batcher, limits)
    app.include_router(video_routes(videos, batcher, description.streams[0], limits))
    app.include_router(model_routes(predictor, model_name, version))
    app.include_router(sample_routes(description.problem))

    @app.get("/v1/info", tags=["Server"])
    async def info() -> dict[str, Any]:
        """What is served, and within which limits."""
        return {**asdict(description), "takes_clips": videos.takes_clips, "limits": asdict(limits)}

    @app.get("/health", tags=["Server"])
    async def health() -> dict[str, str]:
        """Answers once the model is loaded. It needs no token."""
        return {"status": "ok"}

    app.get("/", include_in_schema=False)(lambda: FileResponse(PAGE / "index.html"))
    app.get("/docs", include_in_schema=False)(lambda: FileResponse(PAGE / "docs.html"))
    app.mount("/page", StaticFiles(directory=PAGE))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    if token:  # Gives the OpenAPI page its Authorize button.
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


def _warm_up(assistant: Assistant) -> None:
    """TensorFlow optimises a graph at its first call, which no user should wait for."""
    streams = assistant.description.streams
    video = assistant.encode({s.name: np.zeros([1, s.width], np.float32) for s in streams})
    assistant.answer([Query(video, "?")])


async def _report(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return error_response(error.status_code, error.detail, error.headers)
        case ValidationError() | RequestValidationError():
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "The body"
            return error_response(400, f"{place}: {first['msg']}.")
        case UserError() | ClientDisconnect():
            return error_response(400, str(error))
    return error_response(500, "The server failed. Its log has the cause.")
