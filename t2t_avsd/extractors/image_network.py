"""Builds an image encoder with keras-hub, from a model's files in Hugging Face's layout."""

import json
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import numpy.typing as npt
import safetensors
import tensorflow as tf

from t2t_avsd.data.dialogue import Frames
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.fingerprint import fingerprint
from t2t_avsd.extractors.siglip import load_siglip
from t2t_avsd.hub import WEIGHTS_FILE, ModelFiles


class ImageNetwork:
    """A model's own normalisation, its backbone, and its own pooling to one vector."""

    def __init__(self, files: ModelFiles) -> None:
        model = files.model
        try:
            config = files.json("config.json")
            family = _family(model, config)
            size, mean, deviation = _preprocessing(files, config)
            weights = files.path(WEIGHTS_FILE)
            pictures = keras.Input((*size, 3))
            pooled = _pooled(family, config, weights, pictures)
        except (KeyError, ValueError, safetensors.SafetensorError) as error:
            raise UserError(f"Cannot load {model} from its files: {error}") from error
        self.picture_size = size
        self.width: int = pooled.shape[-1]
        self.fingerprint = fingerprint(weights, json.dumps([size, mean, deviation]))

        network = keras.Model(pictures, pooled)
        self._encode = tf.function(
            lambda batch: network((tf.cast(batch, "float32") / 255 - mean) / deviation),
            input_signature=[tf.TensorSpec(pictures.shape, "uint8")],
            autograph=False,
        )

    def features(self, pictures: npt.NDArray[np.uint8]) -> Frames:
        """[batch, height, width, 3] -> [batch, features]"""
        return self._encode(pictures).numpy()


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


def _pooled(
    family: str, config: dict[str, Any], weights: Path, pictures: keras.KerasTensor
) -> keras.KerasTensor:
    """[batch, height, width, 3] -> [batch, features], as timm and transformers pool them."""
    shape = pictures.shape[1:]
    if family == "siglip":
        return load_siglip(config["vision_config"], weights, shape)({"images": pictures})
    backbone = keras_hub.models.Backbone.from_preset(
        str(weights.parent.absolute()), image_shape=shape, dtype="float32"
    )
    if family == "dinov2":
        return backbone({"images": pictures})[:, 0]  # The class token.
    return keras.ops.mean(backbone(pictures), axis=(1, 2))
