"""A pretrained model's files, in Hugging Face's layout."""

import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2t_avsd.errors import UserError

WEIGHTS_FILE = "model.safetensors"
_EXTRA_MODULES = ("huggingface_hub", "keras_hub", "safetensors")


@dataclass(frozen=True)
class ModelFiles:
    """They are in the user's folder, or else on the hub."""

    model: str
    folder: Path | None
    folder_setting: str  # How the user names a folder.

    def __post_init__(self) -> None:
        if not all(map(importlib.util.find_spec, _EXTRA_MODULES)):
            raise UserError(
                "Pretrained models need the `encoders` extra: "
                "run `pip install '.[encoders]'` in the t2t-avsd checkout."
            )

    def path(self, name: str) -> Path:
        if self.folder:
            if not (self.folder / name).is_file():
                raise UserError(f"{self.folder / name} is missing: {self.model} needs it.")
            return self.folder / name
        import huggingface_hub

        try:
            return Path(huggingface_hub.hf_hub_download(self.model, name))
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"Cannot fetch {name} of {self.model} from Hugging Face. Check the name, or give "
                f"{self.folder_setting} a copy of the model's files. ({reason})"
            ) from error

    def json(self, name: str) -> dict[str, Any]:
        path = self.path(name)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"Cannot load {self.model} from {path}: {error}") from None
