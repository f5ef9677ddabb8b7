"""Answers a script with a vision model on another server, through OpenAI's chat API."""

import contextlib
import re
from collections.abc import Generator, Iterator
from datetime import timedelta
from typing import Any

import openai
from openai.types.chat import ChatCompletionChunk

from t2t_avsd.asking.answer import Usage
from t2t_avsd.asking.remote import KEY_VARIABLE, ReaderError, Remote
from t2t_avsd.data.limits import MAX_WORDS
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.models.vlm.album import Album
from t2t_avsd.models.vlm.script import Draft, NoRoomError, Script, TooManyPicturesError
from t2t_avsd.video.encoding import fitted_size, jpeg_url

_SIDE = 512  # A picture's longer side, in pixels.
_CONNECT_SECONDS = 10
_MOST_CHARACTERS = 20_000  # In a reply, should a server pay no heed to max_tokens.

# The API has no codes for these two, so they are known by the words of each server.
_MOST_PICTURES = re.compile(
    r"at most (\d+) image"  # vLLM
    r"|only supports (?:one|a single) image",  # Ollama
    re.IGNORECASE,
)
_TOO_LONG = re.compile(r"context (?:size|length|window)|maximum model length", re.IGNORECASE)


class RemoteReader:
    """Several threads may share it. The client tries a busy or silent server three times."""

    def __init__(self, remote: Remote, search: DecodeHParams) -> None:
        if search.beam_size > 1 or search.min_length > 1 or search.no_repeat_ngram_size:
            raise UserError(
                "A reader on another server takes no beam_size, min_length or no_repeat_ngram_size."
            )
        self._remote, self._key, self._max_length = remote, remote.key, search.max_length
        self._client = openai.OpenAI(
            base_url=remote.url,
            api_key=self._key or "none",  # Given no key, the client would look for OpenAI's.
            timeout=openai.Timeout(remote.timeout, connect=min(_CONNECT_SECONDS, remote.timeout)),
        )
        self._album = Album(jpeg_url)
        self._most_pictures: int | None = None  # Once the server has named a limit.

    def write(self, script: Script) -> Generator[Draft]:
        writing = script.writing
        count = sum(len(exchange.shots) for exchange in script.exchanges)
        if self._most_pictures and count > self._most_pictures:
            raise TooManyPicturesError(self._most_pictures)
        messages = self._messages(script)
        with self._explained(count):
            stream = self._client.chat.completions.create(
                model=self._remote.model,
                messages=messages,
                max_tokens=min(writing.max_tokens or self._max_length, MAX_WORDS),
                stop=list(writing.stop) or openai.omit,
                temperature=writing.temperature,
                seed=openai.omit if writing.seed is None else writing.seed,
                stream=True,
                stream_options={"include_usage": True},
            )
        return self._drafts(stream)

    def warm_up(self) -> None:
        """Nothing is sent before a question is asked."""

    def limit_cache(self, size: int) -> None:
        """The other server keeps the conversations."""

    def _messages(self, script: Script) -> list[Any]:
        """A turn is always written the same way, so that the server's own cache can serve it."""
        footage = script.footage
        shots = [shot for exchange in script.exchanges for shot in exchange.shots]
        urls = self._album.look(footage, shots, fitted_size(footage.clip.aspect, _SIDE))
        messages: list[Any] = [{"role": "system", "content": script.system}] * bool(script.system)
        for shown, question, answer in script.exchanges:
            parts: list[Any] = []
            text = f"These frames are from a video that lasts {_clock(footage.index.seconds)}.\n"
            for shot in shown:
                parts.append({"type": "text", "text": f"{text}Frame at {_clock(shot.second)}:"})
                parts.append({"type": "image_url", "image_url": {"url": next(urls)}})
                text = "\n"
            content = [*parts, {"type": "text", "text": f"\n\n{question}"}] if parts else question
            messages.append({"role": "user", "content": content})
            if answer is not None:
                messages.append({"role": "assistant", "content": answer})
        return messages

    def _drafts(self, stream: openai.Stream[ChatCompletionChunk]) -> Generator[Draft]:
        text, ending, usage = "", None, None
        with stream, self._explained():
            for chunk in stream:
                for choice in chunk.choices or ():
                    text += (choice.delta and choice.delta.content) or ""
                    ending = choice.finish_reason or ending
                if used := chunk.usage:
                    cached = used.prompt_tokens_details and used.prompt_tokens_details.cached_tokens
                    usage = Usage(used.prompt_tokens, used.completion_tokens, cached or 0)
                if len(text) > _MOST_CHARACTERS:
                    raise self._failure(f"wrote over {_MOST_CHARACTERS:,} characters.")
                yield Draft(text.strip(), None, ending == "length", usage)
        if ending is None:
            raise self._failure("broke off before the end of its reply.")
        if ending == "content_filter":
            raise self._failure("withheld its reply, by its content filter.")
        if not text.strip():
            advice = " A model that thinks first needs a longer max_length." * (ending == "length")
            raise self._failure(f"gave an empty reply.{advice}")

    @contextlib.contextmanager
    def _explained(self, pictures: int = 0) -> Iterator[None]:
        """Only a request, which says how many `pictures` it has, can be made again with fewer."""
        try:
            yield
        except openai.APITimeoutError:
            raise self._failure(f"did not answer in time: {self._remote.timeout:g} s.") from None
        except openai.APIConnectionError:
            cause = "cannot be reached." if pictures else "broke off before the end of its reply."
            raise self._failure(cause) from None
        except openai.APIStatusError as error:
            said, status = self._words_of(error), error.status_code
            if (limit := _MOST_PICTURES.search(said)) and 0 < int(limit[1] or 1) < pictures:
                self._most_pictures = int(limit[1] or 1)
                raise TooManyPicturesError(self._most_pictures) from None
            if status == 400 and _TOO_LONG.search(said):
                raise NoRoomError(f"its server said {said!r}.") from None
            advice = {401: f" Its key goes in {KEY_VARIABLE}.", 404: " Most URLs end in /v1."}
            raise self._failure(f"answered {status}: {said!r}.{advice.get(status, '')}") from None
        except openai.APIError as error:
            raise self._failure(f"failed as it wrote: {self._words_of(error)!r}.") from None
        except ValueError, AttributeError, TypeError:  # The client checks no reply's shape.
            raise self._failure("sent something other than a chat completion.") from None

    def _words_of(self, error: openai.APIError) -> str:
        """What the server said, less the key, which some repeat."""
        body = error.body
        said = str((body.get("message") if isinstance(body, dict) else body) or error.message)
        return (said.replace(self._key, "[the key]") if self._key else said)[:300]

    def _failure(self, what: str) -> ReaderError:
        return ReaderError(f"The reader at {self._remote.url} {what}")


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=int(seconds))
