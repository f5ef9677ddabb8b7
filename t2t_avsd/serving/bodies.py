"""Reads request bodies within a limit, and writes JSON replies."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import pydantic_core
from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect


def busy(what: str) -> HTTPException:
    return HTTPException(503, f"The server is busy with {what}. Try again.", {"Retry-After": "1"})


class Capacity:
    """A quantity that requests hold for a while. For use on the event loop alone."""

    def __init__(self, size: int, what: str) -> None:
        self._free, self._what = size, what

    @contextlib.contextmanager
    def hold(self, amount: int) -> Iterator[None]:
        if amount > self._free:
            raise busy(self._what)
        self._free -= amount
        try:
            yield
        finally:
            self._free += amount


class Pauses:
    """The waits for more of a body, which a server that is stopping cuts short."""

    def __init__(self) -> None:
        self.are_over = False
        self._timeouts: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def limited(self, seconds: float) -> AsyncIterator[None]:
        async with asyncio.timeout(0 if self.are_over else seconds) as timeout:
            self._timeouts.add(timeout)
            try:
                yield
            finally:
                self._timeouts.remove(timeout)

    def end(self) -> None:
        self.are_over = True
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)


class Body:
    """Refused at once if it declares too many bytes, and otherwise as soon as they have come."""

    def __init__(self, request: Request, limit: int, silence_seconds: float) -> None:
        self._request, self._limit, self._silence_seconds = request, limit, silence_seconds
        declared = request.headers.get("content-length")
        is_chunked = declared is None or "transfer-encoding" in request.headers
        self.most_bytes = limit if is_chunked else int(declared or 0)
        self._check(self.most_bytes)

    async def chunks(self) -> AsyncIterator[bytes]:
        stream, size = self._request.stream(), 0
        while True:
            chunk = await self._next(stream)
            if chunk is None:
                return
            size += len(chunk)
            self._check(size)
            yield chunk

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks()])

    async def _next(self, stream: AsyncIterator[bytes]) -> bytes | None:
        pauses = self._request.app.state.pauses
        try:
            async with pauses.limited(self._silence_seconds):
                return await anext(stream, None)
        except TimeoutError:
            status, message = 408, f"No more of the body came for {self._silence_seconds:g} s."
            if pauses.are_over:
                status, message = 503, "The server is shutting down."
            raise HTTPException(status, message, {"Connection": "close"}) from None

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise HTTPException(413, f"The body is over the limit of {self._limit:,} bytes.")


@contextlib.asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """Cancels the block if the client leaves. Any body must have been read by then."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        patience.reschedule(0)

    try:
        async with asyncio.timeout(None) as patience:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not patience.expired():
            raise
        raise ClientDisconnect from None


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(pydantic_core.to_json(content), status, headers, "application/json")


def request_body(schema: dict[str, Any], example: object = None) -> dict[str, Any]:
    """Describes, for OpenAPI, a JSON body that a route reads by itself in order to bound it."""
    content = {"schema": schema} | ({"example": example} if example else {})
    return {"requestBody": {"required": True, "content": {"application/json": content}}}
