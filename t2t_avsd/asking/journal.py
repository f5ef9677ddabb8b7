"""Keeps each answer as it comes, so that a stopped file of questions resumes where it was."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from t2t_avsd.files import writing


class Journal:
    """An answer is filed under all that it depends on, so a changed question is asked anew."""

    def __init__(self, destination: Path | None) -> None:
        """It lies hidden beside `destination`. With none, it lasts only as long as the process."""
        self._path = destination and destination.with_name(f".{destination.name}.progress")
        self._entries: dict[str, Any] = {}
        if self._path and self._path.is_file():
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # A kill may cut a line short.
                    self._entries |= json.loads(line)

    def get(self, depends_on: object) -> Any:
        return self._entries.get(_key(depends_on))

    def add(self, depends_on: object, value: object) -> None:
        entry = {_key(depends_on): value}
        self._entries |= entry
        if self._path:
            with writing(self._path):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("a", encoding="ascii") as file:
                    file.write(f"\n{json.dumps(entry)}")

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _key(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
