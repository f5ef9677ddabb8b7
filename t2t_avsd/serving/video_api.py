"""The routes that take a video once, and then answer questions about it by id."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Assistant, Query
from t2t_avsd.asking.history import flat_history
from t2t_avsd.data.dialogue import Span
from t2t_avsd.serving.bodies import Body, json_response, request_body, while_connected
from t2t_avsd.serving.forms import uploaded_file
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.videos import Upload, Videos
from t2t_avsd.serving.writer import Writer


class VideoStatus(BaseModel):
    id: str
    state: Literal["waiting", "reading", "ready", "failed"]
    progress: float = Field(description="From 0 to 1.")
    rows: int | None = Field(description="Rows of features, once it is ready.")
    rate: float | None = Field(description="Rows a second, where the model knows it.")
    error: str | None


class Question(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"question": "What is he doing?"}]}
    )

    question: str
    history: list[str | list[str] | dict[str, Any]] = Field(
        [],
        description="Earlier turns: question, answer, question... Or pairs, or objects with "
        "question and answer, or with role and content.",
    )
    instruction: str = Field("", description="Joins every question.")
    caption: str = Field("", description="For a model that reads one.")
    attention: bool = Field(False, description="Whether to give frame_attention.")
    evidence: bool = Field(False, description="Whether to give reason.")


class Reason(BaseModel):
    timestamp: Span = Field(description="A start and an end, in seconds.")


class Reply(BaseModel):
    answer: str = Field(description="As the model wrote it. Use it in a history.")
    text: str = Field(description="The answer as a person would write it.")
    score: float | None
    question_tokens: list[str]
    frame_attention: list[list[float]] | None = Field(description="[question tokens, rows]")
    reason: list[Reason] | None = Field(description="The evidence, strongest first, if it has any.")
    frame_times: list[float] = Field(description="The frames that a pretrained model looked at.")
    unknown_words: list[str] = Field(description="The question's words that the model never met.")
    warnings: list[str] = Field(description="Sentences to show beside the answer.")

    @classmethod
    def to(cls, asked: Question, answer: Answer) -> Reply:
        spans = answer.evidence if asked.evidence else None
        attention = answer.frame_attention if asked.attention else None
        return cls(
            answer=answer.tokens,
            text=answer.text,
            score=answer.score,
            question_tokens=answer.question_tokens,
            frame_attention=None if attention is None else attention.tolist(),
            reason=None if spans is None else [Reason(timestamp=span) for span in spans],
            frame_times=list(answer.frame_times),
            unknown_words=list(answer.unknown_words),
            warnings=answer.warnings,
        )


_FILE = {"type": "string", "format": "binary"}
_UPLOAD: dict[str, Any] = {
    "status_code": 201,
    "response_model": VideoStatus,
    "responses": {202: {"model": VideoStatus, "description": "With wait=false"}},
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": _FILE},
                "multipart/form-data": {
                    "schema": {"type": "object", "properties": {"file": _FILE}}
                },
            },
        }
    },
}


def video_routes(
    assistant: Assistant, videos: Videos, writer: Writer, limits: ServerLimits
) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["Videos"])

    def status(video_id: str, video: Upload) -> VideoStatus:
        state: Any = "waiting" if video.progress is None else "reading"
        return VideoStatus(
            id=video_id,
            state="failed" if video.failure else "ready" if video.encoded else state,
            progress=video.progress or 0,
            rows=video.encoded.rows if video.encoded else None,
            rate=assistant.description.streams[0].rate,
            error=video.failure[1] if video.failure else None,
        )

    def file_of(request: Request) -> AsyncIterator[bytes]:
        body = Body(request, limits.upload_bytes, limits.silence_seconds)
        return uploaded_file(body.chunks(), request.headers.get("content-type", ""))

    async def accepted(video_id: str, wait: bool, request: Request) -> Response:
        if not wait:
            return json_response(status(video_id, videos.get(video_id)), 202)
        async with while_connected(request):
            return json_response(status(video_id, await videos.wait(video_id)), 201)

    @router.post(
        "/videos/{video_id}:ask",
        response_model=Reply,
        openapi_extra=request_body(Question.model_json_schema()),
    )
    async def ask(video_id: str, request: Request) -> Response:
        """Answers a question. The server keeps no conversation, so send the history each time."""
        body = Body(request, limits.question_bytes, limits.silence_seconds)
        asked = Question.model_validate_json(await body.read())
        video, history = videos.get(video_id).ready(), flat_history(asked.history)
        query = Query(video, asked.question, history, asked.caption, asked.instruction)
        async with while_connected(request):
            answer = await writer.answer(query)
        if asked.attention:  # A model may work it out only now.
            return json_response(await asyncio.to_thread(Reply.to, asked, answer))
        return json_response(Reply.to(asked, answer))

    @router.post("/videos", **_UPLOAD)
    async def upload_clip(request: Request, wait: bool = True, keep: bool = False) -> Response:
        """The body is a video file, or a form with one.

        With `wait=false`, poll its status to follow the extraction. With `keep=true`, a trained
        model keeps the clip too, for its frames and its preview.
        """
        return await accepted(await videos.add_clip(file_of(request), keep), wait, request)

    @router.post("/features", **_UPLOAD)
    async def upload_features(request: Request, wait: bool = True) -> Response:
        """The body is a `.npy` file of `[rows, width]`, from the model's own extractor."""
        return await accepted(await videos.add_features(file_of(request)), wait, request)

    @router.get("/videos/{video_id}")
    async def video_status(video_id: str) -> VideoStatus:
        """How far the server has come with a video."""
        return status(video_id, videos.get(video_id))

    @router.delete("/videos/{video_id}", status_code=204)
    async def delete_video(video_id: str) -> None:
        """Forgets a video, and stops reading it."""
        videos.get(video_id)
        videos.release(video_id)

    return router
