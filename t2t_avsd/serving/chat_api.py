"""OpenAI's chat API, with a video as vLLM takes one."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pydantic_core
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.background import BackgroundTask

from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Video
from t2t_avsd.serving import chat_request
from t2t_avsd.serving.bodies import Body, Capacity, json_response, request_body, while_connected
from t2t_avsd.serving.chat_request import Chat, ChatRequest
from t2t_avsd.serving.failures import CHAT_PATH, EXPECTED, MODELS_PATH, RequestError
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.videos import Videos
from t2t_avsd.serving.writer import Pieces, Writer

_REQUEST_SCHEMA = ChatRequest.model_json_schema(ref_template="#/components/schemas/{model}")
SCHEMAS = _REQUEST_SCHEMA.pop("$defs")  # Those that it refers to.
_EXAMPLE_PARTS = [
    {"type": "video_url", "video_url": {"url": "An id from POST /v1/videos"}},
    {"type": "text", "text": "What happens?"},
]


class ErrorFields(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ChatError(BaseModel):
    error: ErrorFields


class _Completion:
    """One reply, whole or as events."""

    def __init__(self, chat: Chat, model_name: str) -> None:
        self._chat = chat
        completion_id = f"chatcmpl-{secrets.token_hex(12)}"
        self._head = {"id": completion_id, "created": int(time.time()), "model": model_name}

    async def whole(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": answer.text, "refusal": None}
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [_choice(answer, message=message)],
            "usage": _usage(answer),
            **await self._grounds(answer),
        }

    async def events(self, piece: str | Answer, rest: Pieces) -> AsyncIterator[bytes]:
        yield self._chunk([_choice(None, delta={"role": "assistant", "content": ""})])
        try:
            while isinstance(piece, str):
                if piece:
                    yield self._chunk([_choice(None, delta={"content": piece})])
                piece = await anext(rest)
            yield self._chunk([_choice(piece, delta={})], **await self._grounds(piece))
        except Exception as error:  # The status has gone out, so the error is an event.
            if not isinstance(error, EXPECTED):
                logging.getLogger(__name__).exception("Writing an answer failed.")
            yield _event(RequestError.of(error).body(CHAT_PATH))
            return
        if self._chat.wants_usage:
            yield self._chunk([], usage=_usage(piece))
        yield b"data: [DONE]\n\n"

    def _chunk(self, choices: list[Any], **fields: Any) -> bytes:
        usage = {"usage": None} if self._chat.wants_usage else {}
        kind = {"object": "chat.completion.chunk"}
        return _event(self._head | kind | {"choices": choices} | usage | fields)

    async def _grounds(self, answer: Answer) -> dict[str, Any]:
        """The fields that are ours, and not OpenAI's."""
        fields: dict[str, Any] = {
            "evidence": answer.evidence,
            "frame_times": answer.frame_times,
            "warnings": answer.warnings,
        }
        if self._chat.wants_attention:  # A model may work it out only now.
            attention = await asyncio.to_thread(lambda: answer.frame_attention)
            fields["question_tokens"] = answer.question_tokens
            fields["frame_attention"] = None if attention is None else attention.tolist()
        return fields


def _choice(ended: Answer | None, **fields: Any) -> dict[str, Any]:
    reason = ended and ("length" if ended.is_cut else "stop")
    return {"index": 0, **fields, "logprobs": None, "finish_reason": reason}


def _usage(answer: Answer) -> dict[str, Any] | None:
    if not (usage := answer.usage):
        return None
    return {
        "prompt_tokens": usage.read,
        "completion_tokens": usage.written,
        "total_tokens": usage.read + usage.written,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }


def _event(content: object) -> bytes:
    # In ASCII, since some clients take U+2028 and its like for the end of a line.
    return b"data: %s\n\n" % pydantic_core.to_json(content, ensure_ascii=True)


def chat_routes(videos: Videos, writer: Writer, limits: ServerLimits, model_name: str) -> APIRouter:
    errors = {"model": ChatError}
    router = APIRouter(tags=["OpenAI"], responses={"4XX": errors, 502: errors, 503: errors})
    capacity = Capacity(limits.chat_bytes_at_once, "other requests' videos")
    parser = ThreadPoolExecutor(1, "chat")  # Parsing copies a body, so they take turns.
    started = int(time.time())

    async def receive(request: Request) -> tuple[Chat, str, bool]:
        """The chat, its video's id, and whether that id was made for this request alone."""
        body = Body(request, limits.chat_bytes, limits.silence_seconds)
        with capacity.hold(body.most_bytes):
            arguments = await body.read(), model_name, limits.question_bytes
            chat, video = await asyncio.wrap_future(parser.submit(chat_request.parse, *arguments))
            chat.about(Video(0, 0)).check()  # Before any work goes into the video.
            if isinstance(video, str):
                return chat, video, False
            return chat, await videos.add_whole_clip(video), True

    async def read_video(video_id: str, is_resent: bool) -> Video:
        upload = videos.get(video_id)
        if not is_resent:
            await upload.done.wait()
            return upload.ready()
        await videos.wait(video_id)
        upload.is_cached = True
        videos.release(video_id)
        return upload.ready()

    example = {"model": model_name, "messages": [{"role": "user", "content": _EXAMPLE_PARTS}]}

    @router.post(CHAT_PATH, openapi_extra=request_body(_REQUEST_SCHEMA, example))
    async def chat_completion(request: Request) -> Response:
        """Answers the last message. A reply also has `evidence`, `frame_times` and `warnings`."""
        chat, video_id, is_resent = await receive(request)
        completion = _Completion(chat, model_name)
        async with while_connected(request), contextlib.AsyncExitStack() as work:
            query = chat.about(await read_video(video_id, is_resent))
            if not chat.is_streamed:
                return json_response(await completion.whole(await writer.answer(query)))
            pieces = await work.enter_async_context(contextlib.aclosing(writer.write(query)))
            first = await anext(pieces)  # Most failures come now, and can still have a status.
            return StreamingResponse(
                completion.events(first, pieces),
                headers={"X-Accel-Buffering": "no"},  # Or else nginx holds the pieces back.
                media_type="text/event-stream",
                background=BackgroundTask(work.pop_all().aclose),
            )

    @router.get(MODELS_PATH)
    async def list_models() -> dict[str, Any]:
        """The one model that is served."""
        model = {"id": model_name, "object": "model", "created": started, "owned_by": "t2t-avsd"}
        return {"object": "list", "data": [model]}

    return router
