"""Decides who may use the server, and tells browsers to trust nothing but the server itself."""

import contextlib
import hmac
import ipaddress
import re
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from t2t_avsd.errors import UserError
from t2t_avsd.serving.failures import RequestError

API_PREFIX = "/v1/"  # All else is the same for every model, and needs no token.

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; media-src blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-cache"),
]


def read_token(path: Path) -> str:
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise UserError(f"{path} must hold one token: 16 or more ASCII characters, with no space.")
    return token


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


class Access:
    """Middleware. With a token, the API is for its holders; without, for this machine's programs.

    A browser never sends the token by itself, so with one, no other site's page can use the API.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(Headers(scope=scope), scope["path"].startswith(API_PREFIX))
        app = refusal.response(scope["path"]) if refusal else self._app
        return await app(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers, is_api: bool) -> RequestError | None:
        if self._token:
            scheme, _, offered = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(offered.strip().encode(), self._token.encode())
            if not is_api or (matches and scheme.lower() == "bearer"):
                return None
            message = "Send the server's token, as the header 'Authorization: Bearer TOKEN'."
            return RequestError(
                401, message, {"WWW-Authenticate": "Bearer"}, code="invalid_api_key"
            )

        # A site that points its own name at 127.0.0.1 passes the browser's checks, but not this.
        host = headers.get("host", "")
        if not is_loopback(_host_name(host)):
            return RequestError(403, "Without a token, the server answers to localhost alone.")
        is_own = headers.get("origin", f"http://{host}") == f"http://{host}"
        is_own &= headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if is_api and not is_own:
            return RequestError(403, "Other sites' pages may not use this server.")
        return None


def _host_name(host: str) -> str:
    with contextlib.suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""
