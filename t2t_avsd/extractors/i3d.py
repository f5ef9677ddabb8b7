"""I3D-RGB features (section 3.1), cut into windows as the challenge's organisers cut them."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from t2t_avsd import registry, runtime
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Extractor, Picture
from t2t_avsd.extractors.fingerprint import fingerprint
from t2t_avsd.threads import map_ahead

WINDOW = 16  # Pictures behind one row of features.
STRIDE = 4  # Pictures from one window to the next.

_BYTES = np.arange(256, dtype=np.float32)
# What each byte becomes. The organisers' script subtracts on unsigned bytes, so dark pixels wrap.
RECIPES: dict[str, npt.NDArray] = {
    "signed": (_BYTES - 128) / 128,
    "wrapped": (_BYTES - 128) % 256 / 128,
}

# A checkpoint's index holds a checksum of every variable, so it identifies the weights.
_RGB_IMAGENET = "f4bfd6f4af48"
_WHERE = "data/checkpoints/rgb_imagenet in https://github.com/google-deepmind/kinetics-i3d"

Network = Callable[[npt.NDArray[np.float32]], Frames]  # [batch, 16, 224, 224, 3] -> [batch, 2048]


@registry.register_extractor("i3d_rgb")
class I3dRgb(Extractor):
    """The paper's features, from DeepMind's checkpoint: i3d_rgb:signed or i3d_rgb:wrapped."""

    width = 2048
    picture_rate = 24.0
    rate = picture_rate / STRIDE
    picture_size = (224, 224)

    def __init__(self, network: Network, recipe: str, weights: str = _RGB_IMAGENET) -> None:
        self._network = network
        self._scale = RECIPES[recipe]
        self.variant = _variant(recipe, weights)

    @classmethod
    def load(cls, variant: str, weights_dir: Path | None) -> I3dRgb:
        recipe, _, named_weights = variant.partition("@")
        if recipe not in RECIPES:
            raise UserError(
                "Name I3D's recipe: i3d_rgb:signed scales pixels as the network was trained, "
                "and i3d_rgb:wrapped as the challenge organisers' script does."
            )
        weights = checkpoint_fingerprint(weights_dir)
        if weights != (named_weights or _RGB_IMAGENET):
            own = _variant(recipe, weights)
            wanted = "another checkpoint" if named_weights else _WHERE
            raise UserError(
                f"The checkpoint in {weights_dir} makes the features i3d_rgb:{own}: "
                f"name that extractor to use it. i3d_rgb:{variant} needs {wanted}."
            )
        return cls.every_recipe(weights_dir)[recipe]

    @classmethod
    def every_recipe(cls, weights_dir: Path | None) -> dict[str, I3dRgb]:
        """An extractor for each recipe, over one copy of whichever checkpoint the folder holds."""
        weights = checkpoint_fingerprint(weights_dir)
        assert weights_dir
        runtime.start_tensorflow()
        from t2t_avsd.extractors.i3d_network import InceptionI3d

        network = InceptionI3d()
        network.restore(weights_dir / "model.ckpt")
        return {recipe: cls(network.features, recipe, weights) for recipe in RECIPES}

    def extract(self, pictures: Iterable[Picture]) -> Frames:
        rows = map_ahead(self.encode, windows(pictures), runtime.concurrent_calls())
        return np.concatenate(list(rows))

    def encode(self, window: list[Picture]) -> Frames:
        """One window's row, [1, 2048]."""
        return self._network(self._scale[np.stack(window)][np.newaxis])


def _variant(recipe: str, weights: str) -> str:
    """The official features' checkpoint goes unsaid, so that a user can name those by recipe."""
    return recipe if weights == _RGB_IMAGENET else f"{recipe}@{weights}"


def checkpoint_fingerprint(weights_dir: Path | None) -> str:
    if weights_dir is None:
        raise UserError(f"I3D needs --weights_dir: the folder {_WHERE}.")
    index = weights_dir / "model.ckpt.index"
    if not index.is_file():
        raise UserError(f"{index} is missing. --weights_dir must be the folder {_WHERE}.")
    return fingerprint(index)


def windows(pictures: Iterable[Picture]) -> Iterator[list[Picture]]:
    """A window for each whole stride, or one. Past the end, its first picture stands in."""

    def filled(window: list[Picture]) -> list[Picture]:
        return window + window[:1] * (WINDOW - len(window))

    held: list[Picture] = []
    count = 0
    for picture in pictures:
        held.append(picture)
        count += 1
        if len(held) == WINDOW:
            yield held
            held = held[STRIDE:]
    while len(held) >= STRIDE:
        yield filled(held)
        held = held[STRIDE:]
    if 0 < count < STRIDE:
        yield filled(held)
