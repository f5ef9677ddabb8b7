"""Reads and writes tables as spreadsheets save them: CSV with commas or semicolons, and TSV."""

import codecs
import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from t2t_avsd.errors import UserError

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # The most that may stand above the header.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?%?\s*|\s*-\s*")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]  # Each as long as the header.
    lines: list[int]  # Where each row starts in its file.
    delimiter: str = ","
    is_marked: bool = False  # With a byte order mark, by which Excel knows Unicode.

    def column(self, name: str) -> int | None:
        names = list(map(_plain, self.header))
        return names.index(name) if name in names else None

    def records(self) -> list[dict[str, str]]:
        """Each row's cells without their outer spaces, by their columns' names in lower case."""
        names = list(map(_plain, self.header))
        return [dict(zip(names, map(str.strip, row), strict=True)) for row in self.rows]

    def filled(self, columns: Mapping[str, Mapping[int, str]]) -> Table:
        """With new cells, by column and then by row. A column that it lacks is added."""
        added = [name for name in columns if self.column(name) is None]
        rows = [[*row, *[""] * len(added)] for row in self.rows]
        table = replace(self, header=[*self.header, *added], rows=rows)
        for name, cells in columns.items():
            column = table.column(name)
            assert column is not None
            for row, cell in cells.items():
                rows[row][column] = cell
        return table


def read_table(path: Path, data: bytes, required: Sequence[str]) -> Table:
    """The header is the first row with the `required` columns, and it decides the delimiter."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f'{path} is a workbook. Save its sheet as "CSV UTF-8".')
    try:
        text = data.decode(encoding := json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f'{path}, line {line}: this is not UTF-8 text. Save it as "CSV UTF-8".'
        ) from None
    lines = list(io.StringIO(text, newline=""))
    for start, delimiter in itertools.product(range(min(len(lines), _TITLE_LINES)), _DELIMITERS):
        header = next(
            csv.reader([lines[start][:10_000]], delimiter=delimiter, skipinitialspace=True)
        )
        if set(required) <= set(map(_plain, header)):
            header, rows, numbers = _rows(path, lines, start, delimiter)
            return Table(header, rows, numbers, delimiter, encoding != "utf-8")
    first = lines[0].strip()[:80] if lines else ""
    raise UserError(f"{path} needs a header with {' and '.join(required)}. It starts {first!r}.")


def table_bytes(table: Table) -> bytes:
    text = io.StringIO()
    # With this ending, the library quotes a cell that holds either kind of line break.
    writer = csv.writer(text, delimiter=table.delimiter, lineterminator="\r\n")
    writer.writerows(map(_inert, [table.header, *table.rows]))
    return codecs.BOM_UTF8 * table.is_marked + text.getvalue().encode()


def _rows(
    path: Path, lines: Sequence[str], start: int, delimiter: str
) -> tuple[list[str], list[list[str]], list[int]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    rows, numbers, number = [], [], start + 1
    try:
        for row in reader:
            if not header:
                header = row
            elif any(map(str.strip, row[len(header) :])):
                raise UserError(
                    f"{path}, line {number}: {len(row)} cells under {len(header)} columns. "
                    f"Put quotes around a cell that holds {delimiter!r}."
                )
            elif any(map(str.strip, row)) and row != header:  # Joined files repeat the header.
                rows.append(_restored(row + [""] * len(header))[: len(header)])
                numbers.append(number)
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: a cell that starts with a quote must end with one, and "
            f"double any within it ({error})."
        ) from None
    for name, count in Counter(filter(None, map(_plain, header))).items():
        if count > 1:
            raise UserError(f"{path} has {count} columns named {name!r}.")
    return header, rows, numbers


def _plain(name: str) -> str:
    return name.strip().casefold()


def _restored(row: Iterable[str]) -> list[str]:
    """Undoes `_inert`, so that a table of ours reads back."""
    return [c[1:] if c.startswith("'") and _inert([c[1:]]) == [c] else c for c in row]


def _inert(row: Iterable[str]) -> list[str]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return [f"'{c}" if _FORMULA.match(c) and not _NUMBER.fullmatch(c) else c for c in row]
