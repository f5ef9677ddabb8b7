"""What an export says of itself, in a file that TensorFlow's loaders pass over."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from t2t_avsd import formats
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.errors import UserError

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
    def read(cls, export_dir: Path) -> ExportDescription:
        path = export_dir / DESCRIPTION_FILE
        if not cls.exists(export_dir):
            raise UserError(f"{export_dir} is not an export: it has no {DESCRIPTION_FILE}.")
        with formats.reading(path, FORMAT) as fields:
            fields["streams"] = [Stream(**stream) for stream in fields["streams"]]
            return cls(**fields)

    def write(self, export_dir: Path) -> None:
        formats.write(export_dir / DESCRIPTION_FILE, FORMAT, asdict(self))


def suffixes(streams: Sequence[Stream]) -> dict[str, str]:
    """What each stream adds to its inputs' names: `frames`, then `frames_vggish` and so on."""
    return {s.name: f"_{s.name}" if number else "" for number, s in enumerate(streams)}
