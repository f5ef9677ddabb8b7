"""The index that `question_guided_vlm` searches: SigLIP's view of a picture every 2 s."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from t2t_avsd import registry
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.extractors.image_encoder import ImageEncoder
from t2t_avsd.pretrained.hub import ModelFiles

SIGLIP = "google/siglip-base-patch16-224"
_SQUARE = 4  # Pixels on a side, over which a change is averaged to cancel noise.
_STILL = 6  # Of 255. A picture with no square that has changed by more is the one before it.


@registry.register_extractor("index")
class Index(ImageEncoder):
    """What t2t-avsd-ask searches a video by. Save it once, and reuse it with --features_dir."""

    rate = picture_rate = 0.5
    _batch = 4

    def __init__(
        self, model: str, weights_dir: Path | None = None, precision: str = "float32"
    ) -> None:
        self._load_network(ModelFiles.among(model, weights_dir), precision)

    @classmethod
    def load(cls, variant: str, weights_dir: Path | None) -> ImageEncoder:
        return super().load(variant or SIGLIP, weights_dir)

    @property
    def stream_name(self) -> str:
        return "index"

    def extract(self, pictures: Iterable[Picture]) -> Frames:
        """A fixed camera or a slide shows one picture for long, which is encoded only once."""
        repeats: list[int] = []

        def changed() -> Iterator[Picture]:
            last = None
            for picture in pictures:
                if last is not None and _is_still(last, picture):
                    repeats[-1] += 1
                else:
                    repeats.append(1)
                    yield (last := picture)

        return np.repeat(super().extract(changed()), repeats, 0)


def _is_still(earlier: Picture, later: Picture) -> bool:
    rows, columns = (side // _SQUARE for side in later.shape[:2])
    change = (later.astype(np.float32) - earlier)[: rows * _SQUARE, : columns * _SQUARE]
    squares = change.reshape(rows, _SQUARE, columns, _SQUARE, 3).mean((1, 3))
    return bool(np.abs(squares).max() <= _STILL)
