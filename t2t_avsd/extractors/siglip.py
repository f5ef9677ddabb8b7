"""Loads SigLIP's vision tower from Hugging Face. keras-hub has its layers, but no converter."""

from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import numpy.typing as npt
import safetensors

# config.json leaves out whatever equals these defaults of transformers' SiglipVisionConfig.
_DEFAULTS = {
    "patch_size": 16,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}


def load_siglip(
    vision_config: dict[str, Any], weights: Path, shape: tuple[int, ...]
) -> keras.Model:
    """The tower and its attention pooling: [batch, *shape] -> [batch, hidden_size]."""
    config = _DEFAULTS | vision_config
    for fixed in ("hidden_act", "layer_norm_eps"):
        if config[fixed] != _DEFAULTS[fixed]:
            raise ValueError(f"its {fixed} is {config[fixed]}, not {_DEFAULTS[fixed]}.")
    tower = keras_hub.models.SigLIPVisionEncoder(
        patch_size=config["patch_size"],
        hidden_dim=config["hidden_size"],
        num_layers=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        intermediate_dim=config["intermediate_size"],
        image_shape=shape,
        dtype="float32",
    )
    with safetensors.safe_open(weights, framework="np") as file:
        _Porter(file).tower(tower)
    return tower


class _Porter:
    """Copies PyTorch's tensors, whose kernels are [out, in], into Keras's, which are [in, out]."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def tower(self, tower: keras.Model) -> None:
        kernel, bias = self._pair("embeddings.patch_embedding")
        tower.embedding.patch_embedding.set_weights([kernel.transpose(2, 3, 1, 0), bias])
        positions = self._tensor("embeddings.position_embedding.weight")
        tower.embedding.position_embedding.set_weights([positions])

        for index, layer in enumerate(tower.encoder_layers):
            name = f"encoder.layers.{index}"
            projections = [f"{name}.self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
            _set_linears(layer.self_attn, [self._pair(each) for each in projections])
            layer.layer_norm1.set_weights(self._pair(f"{name}.layer_norm1"))
            layer.layer_norm2.set_weights(self._pair(f"{name}.layer_norm2"))
            self._mlp(layer.mlp, name)
        tower.post_layer_norm.set_weights(self._pair("post_layernorm"))

        head = tower.head
        head.probe.assign(self._tensor("head.probe"))
        # The query's, key's and value's projections are stacked in one tensor here.
        kernels = np.split(self._tensor("head.attention.in_proj_weight"), 3)
        biases = np.split(self._tensor("head.attention.in_proj_bias"), 3)
        output = self._pair("head.attention.out_proj")
        _set_linears(head.attention, [*zip(kernels, biases, strict=True), output])
        head.layer_norm.set_weights(self._pair("head.layernorm"))
        self._mlp(head.mlp, "head")

    def _mlp(self, mlp: keras.Layer, name: str) -> None:
        _set_linears(mlp, [self._pair(f"{name}.mlp.fc1"), self._pair(f"{name}.mlp.fc2")])

    def _pair(self, name: str) -> tuple[npt.NDArray, npt.NDArray]:
        return self._tensor(f"{name}.weight"), self._tensor(f"{name}.bias")

    def _tensor(self, name: str) -> npt.NDArray:
        return self._file.get_tensor(f"vision_model.{name}")


def _set_linears(layer: keras.Layer, linears: list[tuple[npt.NDArray, npt.NDArray]]) -> None:
    """Sets a layer's kernels and biases in order. Attention's have an axis for the heads."""
    values = [value for kernel, bias in linears for value in (kernel.T, bias)]
    for variable, value in zip(layer.weights, values, strict=True):
        variable.assign(value.reshape(variable.shape))
