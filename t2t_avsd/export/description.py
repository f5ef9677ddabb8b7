"""What an export says of itself, in a file that TensorFlow's loaders pass over."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from t2t_avsd.data.dialogue import Stream
from t2t_avsd.errors import UserError
from t2t_avsd.files import write_atomically

FORMAT = 1
DESCRIPTION_FILE = Path("assets.extra/t2t_avsd.json")


@dataclass(frozen=True)
class ExportDescription:
    problem: str
    model: str
    streams: list[Stream]
    reads_caption: bool
    decode_hparams: dict[str, Any]

    @staticmethod
    def exists(export_dir: Path) -> bool:
        return (export_dir / DESCRIPTION_FILE).is_file()

    @classmethod
    def read(cls, export_dir: Path) -> "ExportDescription":
        path = export_dir / DESCRIPTION_FILE
        if not cls.exists(export_dir):
            raise UserError(f"{export_dir} is not an export: it has no {DESCRIPTION_FILE}.")
        try:
            fields = dict(json.loads(path.read_bytes()))
            if fields.pop("format") > FORMAT:
                raise UserError(f"{path} was written by a newer t2t-avsd: upgrade to read it.")
            fields["streams"] = [Stream(**stream) for stream in fields["streams"]]
            return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(f"Cannot read {path}: {error}") from None

    def write(self, export_dir: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=2)
        write_atomically(export_dir / DESCRIPTION_FILE, text + "\n")


def suffixes(streams: Sequence[Stream]) -> dict[str, str]:
    """What each stream adds to its inputs' names: `frames`, then `frames_vggish` and so on."""
    return {s.name: f"_{s.name}" if number else "" for number, s in enumerate(streams)}
