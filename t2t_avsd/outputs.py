"""A command replaces a file only if it wrote that file, and nobody has changed it since.

    output = claim(path, "t2t-avsd-score", inputs=[references], overwrite=OVERWRITE.value)
    ...  # The work.
    output.write(text)

Beside each output lies a hidden receipt, `.NAME.t2t-avsd`, which names its writer and its digest.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from t2t_avsd.errors import UserError
from t2t_avsd.files import replacing, write_atomically, writing


@dataclass(frozen=True)
class Output:
    """A destination that `claim` has checked."""

    path: Path
    writer: str
    overwrite: bool = False

    @property
    def is_stream(self) -> bool:
        """A pipe or a device, which holds nothing to lose and has no place for a file beside it."""
        return self.path.exists() and not self.path.is_file()

    @property
    def is_ours(self) -> bool:
        return bool(self._own_version())

    def write(self, content: str | bytes) -> None:
        """Writes the whole file or none of it. Text is written as UTF-8."""
        data = content.encode() if isinstance(content, str) else content
        if self.is_stream:
            with writing(self.path):
                self.path.write_bytes(data)
            return
        self._refuse_anothers()  # One may have appeared during the work.
        # The receipt goes first and lists both versions, so that a crash leaves the file ours.
        lines = [*self._own_version(), self._line(data)]
        write_atomically(self._receipt, "".join(f"{line}\n" for line in dict.fromkeys(lines)))
        with replacing(self.path) as file:
            file.write(data)

    def discard(self) -> None:
        """Removes what this writer left here before. Any other file stays."""
        if self.is_ours:
            self.path.unlink()
            self._receipt.unlink()

    @property
    def _receipt(self) -> Path:
        target = self.path.resolve()
        return target.with_name(f".{target.name}.t2t-avsd")

    def _line(self, data: bytes) -> str:
        return f"{hashlib.sha256(data).hexdigest()} {self.writer}"

    def _own_version(self) -> list[str]:
        """The receipt's line for the file as it now is, if there is one."""
        if not (self.path.is_file() and self._receipt.is_file()):
            return []
        line = self._line(self.path.read_bytes())
        return [line] if line.encode() in self._receipt.read_bytes().splitlines() else []

    def _refuse_anothers(self) -> None:
        holds_something = self.path.is_file() and self.path.stat().st_size
        if holds_something and not self.overwrite and not self.is_ours:
            raise UserError(
                f"{self.path} was not written by {self.writer}, or has been changed since. "
                "Write somewhere else, or replace it with --overwrite."
            )


def claim(
    path: Path, writer: str, *, inputs: Iterable[Path] = (), overwrite: bool = False
) -> Output:
    """Checks, before any work is done, that `path` can be written and that nothing would be lost.

    `writer` names the command, with the flag if it has several kinds of output. It is stored, so
    it must stay the same between releases. `overwrite` gives up any other file, but never one of
    `inputs`: files, or folders that hold only inputs. Raises `UserError`, and creates nothing.
    """
    output = Output(path, writer, overwrite)
    with writing(path):
        with contextlib.suppress(FileNotFoundError):
            path.stat()  # It reports a name that is too long, where `is_dir` says only no.
        if path.is_dir():
            raise UserError(f"Cannot write {path}: it is a folder.")
        if output.is_stream:
            return output
        if path.exists() and any(_is_within(path, source) for source in inputs):
            raise UserError(f"{writer} would overwrite {path}, which is one of its inputs.")
        output._refuse_anothers()
        nearest = next(filter(os.path.lexists, path.resolve().parents))
        tempfile.TemporaryFile(dir=nearest).close()
    return output


def _is_within(path: Path, source: Path) -> bool:
    return source.exists() and any(map(source.samefile, [path, *path.resolve().parents]))
