"""Listens on an address, and runs the application there until it is told to stop."""

import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from t2t_avsd.errors import UserError
from t2t_avsd.serving.access import is_loopback

_GRACE_SECONDS = 10


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Port 0 is any free one."""
    if not token and not is_loopback(host):
        raise UserError(
            f"Other machines could reach --host={host}, so it needs --token_file. To make one:\n"
            "  (umask 077; python -c 'import secrets; print(secrets.token_urlsafe())' > token)"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen at --host={host} --port={port}: {error}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class Server(uvicorn.Server):
    """As it stops, it answers the questions that it has taken and abandons the extractions."""

    def __init__(
        self, app: FastAPI, listener: socket.socket, on_start: Callable[[str], object]
    ) -> None:
        """`on_start` is given the page's address."""
        config = uvicorn.Config(
            app,
            ws="none",
            log_level="warning",
            access_log=False,  # A video's id is all that guards it from other users.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._app, self._listener, self._on_start = app, listener, on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([self._listener])
        host, port, *_ = self._listener.getsockname()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self._on_start(f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._app.state.videos.close()
        await super().shutdown(sockets)
