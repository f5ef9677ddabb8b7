"""Turn a clip's pixels into frame features. Importing this registers the extractors.

It imports neither TensorFlow nor PyAV: an extractor loads its network when it is created.
"""

from pathlib import Path

from t2t_avsd import registry
from t2t_avsd.errors import UserError
from t2t_avsd.extractors import i3d, image_encoder, index, pixels
from t2t_avsd.extractors.extractor import Extractor

__all__ = ["Extractor", "create", "i3d", "image_encoder", "index", "pixels"]


def create(name: str, weights_dir: Path | None = None) -> Extractor:
    """The extractor of a name: `appearance`, `i3d_rgb:signed`, `hf:timm/resnet50.a1_in1k`.

    Given an `Extractor.name`, it returns one with the same output, or raises `UserError`.
    """
    kind, _, variant = name.partition(":")
    if "/" in kind:
        raise UserError(f"For a model from Hugging Face, name the extractor 'hf:{name}'.")
    return registry.extractors[kind].load(variant, weights_dir)
