"""Reads a model's tensors by the names that transformers gives them, one at a time."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from pathlib import Path

import ml_dtypes  # noqa: F401  # Teaches NumPy bfloat16, in which many models are stored.
import numpy as np
import numpy.typing as npt
import safetensors

from t2t_avsd.errors import UserError
from t2t_avsd.pretrained.hub import ModelFiles


class Weights:
    """`weights / "encoder"` is the part whose names start with `encoder.`."""

    def __init__(self, files: ModelFiles) -> None:
        self._paths: dict[str, Path] = {}
        self._prefix = ""
        for path in files.weights():
            with safetensors.safe_open(path, "np") as file:
                self._paths |= dict.fromkeys(file.keys(), path)

    def __truediv__(self, name: str | int) -> Weights:
        part = copy.copy(self)
        part._prefix = f"{self._prefix}{name}."
        return part

    def get(self, name: str) -> npt.NDArray | None:
        return self[name] if self._prefix + name in self._paths else None

    def __getitem__(self, name: str) -> npt.NDArray:
        # Opened anew each time: an open file is mapped, and all that was read would stay in memory.
        with safetensors.safe_open(self._paths[self._prefix + name], "np") as file:
            return file.get_tensor(self._prefix + name)


class Table:
    """An embedding that stays in its file, since a conversation reads few of its rows."""

    def __init__(self, weights: Weights) -> None:
        name = f"{weights._prefix}weight"
        self._rows = safetensors.safe_open(weights._paths[name], "np").get_slice(name)

    def __call__(self, ids: Iterable[int]) -> npt.NDArray[np.float32]:
        """[tokens] to [tokens, width]."""
        return np.concatenate([self._rows[n : n + 1] for n in map(int, ids)]).astype(np.float32)


@contextlib.contextmanager
def loading(files: ModelFiles) -> Iterator[None]:
    """Says which model's files do not fit the network that is being built from them."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"Cannot load {files.model}: its files lack {error}.") from error
    except (ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot load {files.model} from its files: {error}") from error
