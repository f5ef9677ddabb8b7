"""The file in a form, as `curl -F` sends one. It is passed on as it arrives, and never held."""

from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from t2t_avsd.errors import UserError


class _Form:
    def __init__(self, boundary: bytes) -> None:
        self.files, self.is_whole = 0, False
        self.arrived = bytearray()
        self._header, self._in_file = b"", False
        self.parser = MultipartParser(
            boundary,
            {
                "on_part_begin": lambda: setattr(self, "_in_file", False),
                "on_header_value": self._read_header,
                "on_header_end": self._end_header,
                "on_part_data": self._read_data,
                "on_end": lambda: setattr(self, "is_whole", True),
            },
        )

    def _read_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        if b"filename" in parse_options_header(self._header)[1]:
            self.files, self._in_file = self.files + 1, True
        self._header = b""

    def _read_data(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self.arrived += data[start:end]


def uploaded_file(chunks: AsyncIterator[bytes], content_type: str) -> AsyncIterator[bytes]:
    """A form's one file, under any field name. Any other body is itself the file."""
    kind, options = parse_options_header(content_type)
    is_form = kind == b"multipart/form-data"
    return _file_in(chunks, options.get(b"boundary", b"")) if is_form else chunks


async def _file_in(chunks: AsyncIterator[bytes], boundary: bytes) -> AsyncIterator[bytes]:
    try:
        form = _Form(boundary)
        async for chunk in chunks:
            form.parser.write(chunk)
            if form.files > 1:
                break
            yield bytes(form.arrived)
            form.arrived.clear()
    except FormParserError:
        raise UserError("The body is not the form that its Content-Type describes.") from None
    if form.files != 1:
        raise UserError("A form must hold one file, as from curl -F file=@clip.mp4.")
    if not form.is_whole:
        raise UserError("The form is cut short.")
