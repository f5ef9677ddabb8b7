"""Features computed straight from pixels, with no weights to download.

They describe whatever stands out from a picture's background. Each step is smooth in the pixels, so
that compressing or resizing a clip barely moves them.
"""

import abc
import itertools
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from t2t_avsd import registry
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.extractors.extractor import Extractor, Picture

Floats = npt.NDArray[np.float32]

_SIDE = 32
_PICTURES_AT_ONCE = 48
_COORDINATES = (np.arange(_SIDE, dtype=np.float32) + 0.5) / _SIDE  # Of pixel centres, 0 to 1.
_NOISE, _SOLID = 0.15, 0.65  # Contrasts at which a pixel starts to, and fully does, stand out.
_SPECK = 4.0  # Pixels. Anything smaller fades out.
_TINY = 1e-6


class _PixelExtractor(Extractor):
    rate = picture_rate = 4.0
    picture_size = (_SIDE, _SIDE)

    def extract(self, pictures: Iterable[Picture]) -> Frames:
        rows = [np.zeros((0, self.width), np.float32)]
        remaining = iter(pictures)
        previous = None
        while batch := list(itertools.islice(remaining, _PICTURES_AT_ONCE)):
            stacked = np.stack([batch[0] if previous is None else previous, *batch])
            planes = np.ascontiguousarray(stacked.transpose(0, 3, 1, 2))  # Channels first.
            rows.append(self._rows(planes / np.float32(255)))
            previous = batch[-1]
        return np.concatenate(rows, dtype=np.float32)

    @abc.abstractmethod
    def _rows(self, pictures: Floats) -> Floats:
        """The picture before a batch, then the batch: [1 + time, 3, y, x] to [time, width]."""


@registry.register_extractor
class Appearance(_PixelExtractor):
    """The outline and colour of what stands out in each picture, wherever it is."""

    width = 8 * 8 + 4 * 8

    def _rows(self, pictures: Floats) -> Floats:
        pictures = pictures[1:]
        figure = _figure(pictures)
        down, across = figure.sum(axis=2), figure.sum(axis=1)

        # How much of each cell the figure covers, on a grid that follows its place and size.
        outline = _cells(down, 8) @ figure @ _cells(across, 8).mT  # [time, 8, 8]
        outline = 3 * (outline - outline.mean(axis=(1, 2), keepdims=True))

        # Each quarter's colour, as its nearness to the 8 corners of the RGB cube.
        upright, sideways = _cells(down, 2)[:, None], _cells(across, 2).mT[:, None]
        paint = upright @ (figure[:, None] * pictures) @ sideways  # [time, 3, 2, 2]
        colour = paint / (upright @ figure[:, None] @ sideways + _TINY)
        lit = np.clip(5 * colour - 1.8, 0, 1).reshape(-1, 3, 4)
        red, green, blue = np.stack([1 - lit, lit], axis=-1).swapaxes(0, 1)  # [time, 4, 2] each
        corners = 2 * np.einsum("tqr,tqg,tqb->tqrgb", red, green, blue)

        rows = np.hstack([outline.reshape(len(figure), -1), corners.reshape(len(figure), -1)])
        return rows * _presence(figure)[:, None]


@registry.register_extractor
class Motion(_PixelExtractor):
    """Which way what stands out has moved since the last picture, and where the picture changed."""

    width = 4 + 4 * 4

    def _rows(self, pictures: Floats) -> Floats:
        figure = _figure(pictures)
        presence = _presence(figure)
        centres = np.hstack([_centre(figure.sum(axis=1)), _centre(figure.sum(axis=2))])  # x, y
        velocity = np.diff(centres, axis=0) * self.rate * (presence[1:] * presence[:-1])[:, None]
        heading = np.clip(3 * np.hstack([velocity, -velocity]), 0, 3)  # Right, down, left, up.
        change = np.abs(np.diff(figure, axis=0))
        quarters = np.repeat(np.eye(4, dtype=np.float32), _SIDE // 4, axis=1) * (4 / _SIDE)
        return np.hstack([heading, 2 * (quarters @ change @ quarters.T).reshape(len(change), -1)])


def _figure(pictures: Floats) -> Floats:
    """How far each pixel stands out from the median colour, 0 to 1: [time, y, x]."""
    samples = np.sort(pictures[:, :, 1::5, 1::5].reshape(len(pictures), 3, -1))
    background = samples[:, :, samples.shape[2] // 2, None, None]
    contrast = np.abs(pictures - background).max(axis=1)
    return np.clip((contrast - _NOISE) / (_SOLID - _NOISE), 0, 1)


def _presence(figure: Floats) -> Floats:
    return np.minimum(figure.sum(axis=(1, 2)) / _SPECK, 1)


def _centre(profile: Floats) -> Floats:
    """The centre of mass along one axis: [time, pixels] to [time, 1]."""
    return _weighted_mean(_COORDINATES, profile)


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    total = weights.sum(axis=1, keepdims=True)
    return (values * weights).sum(axis=1, keepdims=True) / (total + _TINY)


def _cells(profile: Floats, count: int) -> Floats:
    """Weights that average pixels into cells across the figure: [time, count, pixels]."""
    offsets = _COORDINATES - _centre(profile)
    spread = np.sqrt(_weighted_mean(offsets**2, profile))
    cell = np.maximum(4 * spread, 8 / _SIDE) / count  # The grid spans 2 deviations each way.
    middles = np.arange(count, dtype=np.float32)[:, None] - (count - 1) / 2
    weights = np.maximum(1 - np.abs((offsets / cell)[:, None] - middles), 0)
    return weights / (cell[:, None] * _SIDE)
