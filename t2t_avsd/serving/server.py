"""Listens on an address, and runs the application there until it is told to stop."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn
from fastapi import FastAPI

from t2t_avsd.errors import UserError
from t2t_avsd.serving.access import is_loopback

_GRACE_SECONDS = 10  # For the questions in hand.
_LAST_SECONDS = 3  # For all that follows.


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

    def run_until_stopped(self) -> None:
        """For a process's main thread. After a signal the process ends in time, whatever hangs."""
        # Once it has stopped, uvicorn raises the signal again. A requested stop is no failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        self.run()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.should_exit:
            deadline = threading.Timer(_GRACE_SECONDS + _LAST_SECONDS, self._give_up)
            deadline.daemon = True
            deadline.start()
        super().handle_exit(sig, frame)

    def _give_up(self) -> None:
        """No thread can be stopped, and asyncio waits without limit for a task that it cancels."""
        self._app.state.videos.delete_files()
        os._exit(0)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([self._listener])
        host, port, *_ = self._listener.getsockname()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self._on_start(f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.pauses.end()
        await self._app.state.videos.close()
        await super().shutdown(sockets)
