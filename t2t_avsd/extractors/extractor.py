"""What every feature extractor offers."""

import abc
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import numpy.typing as npt

from t2t_avsd import registry
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.errors import UserError

Picture = npt.NDArray[np.uint8]  # [height, width, 3], RGB


class Extractor(abc.ABC):
    """Turns a clip's pictures into one stream of frame features (section 3.1)."""

    width: int  # Values in a row of features.
    rate: float  # Rows a second.
    picture_rate: float  # Pictures a second that `extract` expects.
    picture_size: tuple[int, int]  # Their height and width.
    variant: str = ""  # Whatever else decides the output: a recipe, a model, its weights.

    @classmethod
    def load(cls, variant: str, weights_dir: Path | None) -> Extractor:
        """Builds the extractor from the part of its name after the colon."""
        if variant:
            raise UserError(f"This extractor has no variants: leave out ':{variant}'.")
        return cls()

    @property
    def name(self) -> str:
        """What made the features. `create` rebuilds the extractor from it."""
        return f"{self._kind}:{self.variant}" if self.variant else self._kind

    @property
    def stream_name(self) -> str:
        """The folder that its features go in, unless the user names another."""
        return self._kind

    @property
    def _kind(self) -> str:
        registered = {registry.extractors[name]: name for name in registry.extractors.names()}
        return registered.get(type(self), type(self).__name__)

    @abc.abstractmethod
    def extract(self, pictures: Iterable[Picture]) -> Frames:
        """Reads the pictures once, in order, and never holds more than a few."""
