"""Reads a request of OpenAI's chat API: a conversation, its video, and how to write the answer."""

import base64
import itertools
import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from t2t_avsd.asking.assistant import Query, Video
from t2t_avsd.asking.writing import Writing
from t2t_avsd.serving.failures import RequestError
from t2t_avsd.serving.videos import ID_PATTERN

# Clients send these unasked. Each is taken with a value that changes nothing, and with no other.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "top_p": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "parallel_tool_calls": (False, True),
    "store": (False,),
    "service_tier": ("auto", "default"),
}
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key")  # They ask for nothing.
_VIDEO_FORMS = "a data URL (data:video/mp4;base64,...) or an id from POST /v1/videos"


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class VideoUrl(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(description=f"Either {_VIDEO_FORMS}.")


class VideoPart(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["video_url"]
    video_url: VideoUrl


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_list(stop: Any) -> Any:
    return [stop] if isinstance(stop, str) else stop


Parts = list[Annotated[TextPart | VideoPart, Field(discriminator="type")]]
Stops = Annotated[list[Annotated[str, Field(min_length=1, max_length=200)]], Field(max_length=4)]


class Message(BaseModel):
    """Other fields are passed over, so a reply's message can be sent back as it came."""

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Parts, BeforeValidator(_as_parts, str | Parts)]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[Message]
    model: str | None = Field(None, description="As /v1/models names it.")
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: Annotated[Stops | None, BeforeValidator(_as_list, str | Stops | None)] = None
    temperature: float | None = Field(None, ge=0, le=2, description="By default, 0.")
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    instruction: str = Field("", description="Ours: it joins every question.")
    caption: str = Field("", description="Ours: for a model that reads one.")
    attention: bool = Field(False, description="Ours: whether to give frame_attention.")


class Chat(NamedTuple):
    """A request that has been checked. It holds nothing of the video, which may be large."""

    said: list[str]  # Question, answer, ... question.
    system: str
    instruction: str
    caption: str
    writing: Writing
    is_streamed: bool
    wants_usage: bool
    wants_attention: bool

    def about(self, video: Video) -> Query:
        *history, question = self.said
        settings = self.caption, self.instruction, self.system, self.writing
        return Query(video, question, history, *settings)


def parse(body: bytes, model_name: str, text_bytes: int) -> tuple[Chat, bytes | str]:
    """The chat, and its video's content or id. All but the video must fit in `text_bytes`."""
    too_long = RequestError(413, f"Its video aside, the body is over {text_bytes:,} bytes.")
    if sum(map(body.count, b",[{")) > text_bytes:  # Parsed, each value takes many times its size.
        raise too_long
    request = ChatRequest.model_validate_json(body)
    if request.model not in (None, model_name):
        message = f"This server's model is {model_name!r}."
        raise RequestError(404, message, param="model", code="model_not_found")
    for name, value in (request.model_extra or {}).items():
        if value is not None and name not in _LABELS and value not in _NEUTRAL.get(name, ()):
            how = f"only as {_NEUTRAL[name][0]!r}" if name in _NEUTRAL else "in no form"
            message = f"This server takes {name} {how}. Leave it out."
            raise RequestError(400, message, param=name, code="unsupported_parameter")

    system, said = _conversation(request.messages)
    texts = system, *said, request.instruction, request.caption
    if sum(len(text.encode()) for text in texts) > text_bytes:
        raise too_long
    lengths = filter(None, [request.max_tokens, request.max_completion_tokens])
    chat = Chat(
        said,
        system,
        request.instruction,
        request.caption,
        Writing(
            min(lengths, default=None),
            tuple(request.stop or ()),
            request.temperature or 0.0,
            request.seed,
        ),
        is_streamed=bool(request.stream),
        wants_usage=bool(request.stream_options and request.stream_options.include_usage),
        wants_attention=request.attention,
    )
    return chat, _video(request.messages)


def _conversation(messages: list[Message]) -> tuple[str, list[str]]:
    """The system message, and what was said. Messages in a row with one role count as one."""
    roles, texts = [], []
    for role, group in itertools.groupby(messages, lambda m: m.role.replace("developer", "system")):
        parts = [part for message in group for part in message.content]
        roles.append(role)
        texts.append("\n".join(part.text for part in parts if isinstance(part, TextPart)))
    opening = int(roles[:1] == ["system"])
    if roles[opening:] != ["user", *["assistant", "user"] * ((len(roles) - opening) // 2)]:
        raise _bad_messages(
            "After any system message, user and assistant take turns, and user is first and last."
        )
    return "".join(texts[:opening]), texts[opening:]


def _video(messages: list[Message]) -> bytes | str:
    parts = [part for message in messages for part in message.content]
    urls = {part.video_url.url for part in parts if isinstance(part, VideoPart)}
    if not urls:
        raise _bad_messages(f"A message must have a video_url part, with {_VIDEO_FORMS}.")
    if len(urls) > 1:
        raise _bad_messages("A conversation is about one video. Start a new one for another.")
    [url] = urls
    if re.fullmatch(ID_PATTERN, url):
        return url
    head, _, encoded = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise _bad_messages(f"The server fetches no URL and opens no path. Send {_VIDEO_FORMS}.")
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise _bad_messages("The video's data URL is not valid base64.") from None


def _bad_messages(message: str) -> RequestError:
    return RequestError(400, message, param="messages")
