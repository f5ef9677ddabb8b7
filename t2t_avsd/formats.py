"""The JSON files that describe what users store. Each names the version of its format."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from t2t_avsd.errors import UserError
from t2t_avsd.files import write_atomically


@contextlib.contextmanager
def reading(path: Path, newest_format: int | None) -> Iterator[dict[str, Any]]:
    """The file's other fields. If the block finds one missing or unfit, it is damaged."""
    try:
        fields = dict(json.loads(path.read_bytes()))
        if newest_format is not None and fields.pop("format") > newest_format:
            raise UserError("it was written by a newer t2t-avsd: upgrade to read it.")
        yield fields
    except UserError as error:
        raise UserError(f"Cannot read {path}: {error}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(f"Cannot read {path}: it is damaged ({error}).") from None


def write(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **fields}, indent=2) + "\n")
