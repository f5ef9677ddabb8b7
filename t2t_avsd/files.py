"""Reads that name their file in an error, and writes that are never left half done."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from t2t_avsd.errors import UserError


def read_bytes(path: Path) -> bytes:
    """Call it once for each input, since a pipe cannot be read again."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


@contextlib.contextmanager
def replacing(destination: Path, partial_name: str | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `destination` once it is whole and on the disk."""
    destination = destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(partial_name or f".{uuid.uuid4().hex}.partial")
    try:
        with writing(destination), partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in an error such as a full disk's, which does not."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_atomically(destination: Path, text: str) -> None:
    if destination.exists() and not destination.is_file():
        destination.write_text(text, encoding="utf-8")  # A pipe or device is not to be replaced.
        return
    with replacing(destination) as file:
        file.write(text.encode())


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes when the file does, and costs nothing to read. None if there is no such file."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None
