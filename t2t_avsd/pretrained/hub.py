"""A pretrained model's files, in Hugging Face's layout."""

import contextlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2t_avsd.errors import UserError

WEIGHTS_FILE = "model.safetensors"
_SHARDS_FILE = f"{WEIGHTS_FILE}.index.json"  # A large model has this in its place.
_DAY_SECONDS = 86_400


def is_model_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII))


def require_keras_hub(model: str) -> None:
    if not importlib.util.find_spec("keras_hub"):
        raise UserError(
            f"{model} needs the `encoders` extra: "
            "run `pip install '.[encoders]'` in the t2t-avsd checkout."
        )


@dataclass(frozen=True)
class ModelFiles:
    """They are in the user's folder, or else on the hub."""

    model: str
    folder: Path | None
    folder_setting: str  # How the user names a folder.

    @classmethod
    def among(cls, model: str, weights_dir: Path | None) -> ModelFiles:
        """For a `weights_dir` that holds several models, each in `OWNER/NAME/`."""
        return cls(model, weights_dir / model if weights_dir else None, "--weights_dir")

    def path(self, name: str) -> Path:
        if self.folder:
            if not (self.folder / name).is_file():
                raise UserError(f"{self.folder / name} is missing: {self.model} needs it.")
            return self.folder / name
        import huggingface_hub

        # Once fetched, a file is used as it is: no start waits on the network, or changes weights.
        if cached := self._cached(name):
            return cached
        with self._fetching(name):
            if name.endswith(".safetensors"):
                self._announce(name)
                return Path(huggingface_hub.hf_hub_download(self.model, name))
            with huggingface_hub.utils.disable_progress_bars("huggingface_hub.http_get"):
                return Path(huggingface_hub.hf_hub_download(self.model, name))

    def json(self, name: str) -> dict[str, Any]:
        path = self.path(name)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"Cannot load {self.model} from {path}: {error}") from None

    def weights(self) -> list[Path]:
        """The one file of weights, or each of its shards."""
        if not self._is_sharded():
            return [self.path(WEIGHTS_FILE)]
        shards = {Path(name).name for name in self.json(_SHARDS_FILE)["weight_map"].values()}
        return [self.path(name) for name in sorted(shards)]

    def _is_sharded(self) -> bool:
        if self.folder:
            return (self.folder / _SHARDS_FILE).is_file()
        import huggingface_hub

        if self._cached(WEIGHTS_FILE) or self._cached(_SHARDS_FILE):
            return not self._cached(WEIGHTS_FILE)
        with self._fetching(WEIGHTS_FILE):
            return not huggingface_hub.file_exists(self.model, WEIGHTS_FILE)

    def _cached(self, name: str) -> Path | None:
        import huggingface_hub

        with self._fetching(name):
            found = huggingface_hub.try_to_load_from_cache(self.model, name)
        return Path(found) if isinstance(found, str) else None

    def _announce(self, name: str) -> None:
        import huggingface_hub

        size = huggingface_hub.hf_hub_download(self.model, name, dry_run=True).file_size or 0
        print(
            f"Downloading {name} of {self.model} ({size / 1e6:,.0f} MB) from Hugging Face "
            f"into {huggingface_hub.constants.HF_HUB_CACHE}. This happens once.",
            file=sys.stderr,
        )

    @contextlib.contextmanager
    def _fetching(self, name: str) -> Iterator[None]:
        from huggingface_hub import constants

        # Behind a mirror, people set this to years. httpcore2 overflows on a wait of over 24 days.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY_SECONDS)
        try:
            yield
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"Cannot fetch {name} of {self.model} from Hugging Face. Check the name, or give "
                f"{self.folder_setting} a copy of the model's files. ({reason})"
            ) from error
