"""Where a reader on another server is, and how to report that it failed."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from t2t_avsd.errors import UserError

# Not OPENAI_API_KEY, which would send a key that is meant for one company to any server.
KEY_VARIABLE = "T2T_AVSD_READER_KEY"


class ReaderError(UserError):
    """The other server is at fault, and not the question."""


@dataclass(frozen=True)
class Remote:
    """A vision model behind OpenAI's chat API."""

    url: str
    model: str
    timeout: float = 300  # Seconds of silence. A server without a GPU takes minutes over pictures.

    def __post_init__(self) -> None:
        if not self.url or not self.model:
            raise UserError("A reader on another server needs both reader_url and reader_model.")
        if not _is_base_url(self.url):  # It is not quoted, since it may hold a password.
            raise UserError(
                "reader_url must be like http://localhost:8080/v1, with no password and no query. "
                f"A key goes in the environment, as {KEY_VARIABLE}."
            )

    @property
    def key(self) -> str:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise UserError(f"{KEY_VARIABLE} must be ASCII characters, with no space.")
        return key


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    is_plain = "@" not in parts.netloc and not re.search(r"[?#\s]", url)
    return parts.scheme in ("http", "https") and has_address and is_plain
