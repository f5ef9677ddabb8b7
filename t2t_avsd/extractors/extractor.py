"""What every feature extractor offers."""

import abc
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from t2t_avsd.data.dialogue import Frames

Picture = npt.NDArray[np.uint8]  # [height, width, 3], RGB


class Extractor(abc.ABC):
    """Turns a clip's pictures into one stream of frame features (section 3.1)."""

    width: int  # Values in a row of features.
    rate: float  # Rows a second.
    picture_rate: float  # Pictures a second that `extract` expects.
    picture_size: tuple[int, int]  # Their height and width.

    @abc.abstractmethod
    def extract(self, pictures: Iterable[Picture]) -> Frames:
        """Reads the pictures once, in order, and never holds more than a few."""
