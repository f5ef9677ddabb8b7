"""Builds an image encoder from a model's files in Hugging Face's layout."""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd.data.dialogue import Frames
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.fingerprint import fingerprint
from t2t_avsd.pretrained.hub import WEIGHTS_FILE, ModelFiles, require_keras_hub
from t2t_avsd.pretrained.siglip import ImageTower
from t2t_avsd.pretrained.weights import Weights, loading


class ImageNetwork:
    """A model's own normalisation, its backbone, and its own pooling to one vector."""

    def __init__(self, files: ModelFiles, precision: str = "float32") -> None:
        """`precision` is that of a SigLIP's matrices."""
        self._files = files
        self._network: Callable[[tf.Tensor], tf.Tensor]
        with loading(files):
            config = files.json("config.json")
            family = _family(files.model, config)
            size, mean, deviation = self._preprocessing = _preprocessing(files, config)
            if family == "siglip":
                self._network = ImageTower(Weights(files), config, precision)
            else:
                self._network = _from_keras_hub(files, family, (*size, 3))
            self._encode = tf.function(
                lambda batch: self._network((tf.cast(batch, "float32") / 255 - mean) / deviation),
                autograph=False,
            ).get_concrete_function(tf.TensorSpec([None, *size, 3], "uint8"))
        self.picture_size = size
        self.width: int = self._encode.output_shapes[-1]

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self._files.path(WEIGHTS_FILE), json.dumps(self._preprocessing))

    def features(self, pictures: npt.NDArray[np.uint8]) -> Frames:
        """[batch, height, width, 3] -> [batch, features]"""
        return self._encode(tf.constant(pictures)).numpy()


def _family(model: str, config: dict[str, Any]) -> str:
    if config.get("architecture", "").startswith("resnet"):  # timm's key
        return "resnet"
    if config.get("model_type") in ("siglip", "dinov2"):  # transformers' key
        return config["model_type"]
    raise UserError(
        f"{model} is not an encoder that can be loaded. Use a ResNet from timm, a SigLIP or a "
        "DINOv2, such as timm/resnet50.a1_in1k, google/siglip-base-patch16-224 or "
        "facebook/dinov2-small."
    )


def _preprocessing(
    files: ModelFiles, config: dict[str, Any]
) -> tuple[tuple[int, int], list[float], list[float]]:
    """The pictures' height and width, and each channel's mean and deviation on a scale of 1."""
    if timm := config.get("pretrained_cfg"):
        _, height, width = timm["input_size"]
        return (height, width), timm["mean"], timm["std"]
    processor = files.json("preprocessor_config.json")
    size = processor.get("crop_size") or processor["size"]
    return (size["height"], size["width"]), processor["image_mean"], processor["image_std"]


def _from_keras_hub(
    files: ModelFiles, family: str, shape: tuple[int, ...]
) -> Callable[[tf.Tensor], tf.Tensor]:
    """[batch, height, width, 3] -> [batch, features], as timm and transformers pool them."""
    require_keras_hub(files.model)
    import keras_hub

    folder = files.path(WEIGHTS_FILE).parent.absolute()
    backbone = keras_hub.models.Backbone.from_preset(
        str(folder), image_shape=shape, dtype="float32"
    )
    if family == "dinov2":
        return lambda pictures: backbone({"images": pictures})[:, 0]  # The class token.
    return lambda pictures: tf.reduce_mean(backbone(pictures), axis=(1, 2))
