"""The routes that take a video once, and then answer questions about it by id."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from t2t_avsd.chat import Query
from t2t_avsd.data.dialogue import Span, Stream
from t2t_avsd.serving.batcher import Batcher
from t2t_avsd.serving.bodies import Body, json_response
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.videos import Video, Videos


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
    history: list[str] = Field([], description="Earlier turns: question, answer, question...")
    caption: str = Field("", description="For a model that reads one.")
    attention: bool = Field(False, description="Whether to give frame_attention.")
    evidence: bool = Field(False, description="Whether to give reason.")


class Reason(BaseModel):
    timestamp: Span = Field(description="A start and an end, in seconds.")


class Reply(BaseModel):
    answer: str = Field(description="Tokens, as the decoder writes them. Use it in a history.")
    text: str = Field(description="The answer as a person would write it.")
    score: float
    question_tokens: list[str]
    frame_attention: list[list[float]] | None = Field(description="[question tokens, rows]")
    reason: list[Reason] | None = Field(description="The evidence, where the rate is known.")


def request_body(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Describes, for OpenAPI, a body that a route reads by itself in order to bound it."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


_UPLOAD: dict[str, Any] = {
    "status_code": 201,
    "responses": {202: {"model": VideoStatus, "description": "With wait=false"}},
    "openapi_extra": request_body(
        "application/octet-stream", {"type": "string", "format": "binary"}
    ),
}


def video_routes(
    videos: Videos, batcher: Batcher, stream: Stream, limits: ServerLimits
) -> APIRouter:
    """`stream` is the model's main one, which its attention runs over."""
    router = APIRouter(prefix="/v1", tags=["Videos"])

    def status(video: Video) -> VideoStatus:
        state: Any = "waiting" if video.progress is None else "reading"
        return VideoStatus(
            id=video.id,
            state="failed" if video.failure else "ready" if video.encoded else state,
            progress=video.progress or 0,
            rows=int(video.encoded["frame_count"][0]) if video.encoded else None,
            rate=stream.rate,
            error=video.failure[1] if video.failure else None,
        )

    async def accepted(video: Video, wait: bool, response: Response) -> VideoStatus:
        if wait:
            await video.done.wait()
            video.ready()
        else:
            response.status_code = 202
        return status(video)

    @router.post(
        "/videos/{video_id}:ask",
        response_model=Reply,
        openapi_extra=request_body("application/json", Question.model_json_schema()),
    )
    async def ask(video_id: str, request: Request) -> Response:
        """Answers a question. The server keeps no conversation, so send the history each time."""
        body = Body(request, limits.question_bytes, limits.silence_seconds)
        asked = Question.model_validate_json(await body.read())
        query = Query(videos.get(video_id).ready(), asked.question, asked.history, asked.caption)
        query.check()
        [answer] = await batcher.answer([query])
        spans = answer.evidence if asked.evidence else None
        reply = Reply(
            answer=answer.tokens,
            text=answer.text,
            score=answer.score,
            question_tokens=answer.question_tokens,
            frame_attention=answer.frame_attention.tolist() if asked.attention else None,
            reason=None if spans is None else [Reason(timestamp=span) for span in spans],
        )
        return json_response(reply)

    @router.post("/videos", **_UPLOAD)
    async def upload_clip(request: Request, response: Response, wait: bool = True) -> VideoStatus:
        """The body is a video file. With `wait=false`, poll its status to follow the extraction."""
        body = Body(request, limits.upload_bytes, limits.silence_seconds)
        return await accepted(await videos.add_clip(body), wait, response)

    @router.post("/features", **_UPLOAD)
    async def upload_features(
        request: Request, response: Response, wait: bool = True
    ) -> VideoStatus:
        """The body is a `.npy` file of `[rows, width]`, from the model's own extractor."""
        body = Body(request, limits.upload_bytes, limits.silence_seconds)
        return await accepted(await videos.add_features(body), wait, response)

    @router.get("/videos/{video_id}")
    async def video_status(video_id: str) -> VideoStatus:
        """How far the server has come with a video."""
        return status(videos.get(video_id))

    @router.delete("/videos/{video_id}", status_code=204)
    async def delete_video(video_id: str) -> None:
        """Forgets a video, and stops reading it."""
        videos.remove(videos.get(video_id))

    return router
