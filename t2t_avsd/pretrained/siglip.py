"""SigLIP's towers (Zhai et al., 2023). SmolVLM2 sees through one too, without its pooling.

keras-hub has these layers, but it builds them with random weights first, and is slow to import.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_avsd.pretrained.layers import Norm, Pretrained, Projection
from t2t_avsd.pretrained.weights import Weights

# config.json leaves out whatever equals these defaults of transformers'.
_DEFAULTS = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}


def with_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    config = _DEFAULTS | dict(config)
    if config["hidden_act"] != _DEFAULTS["hidden_act"]:
        raise ValueError(f"its hidden_act is {config['hidden_act']}, not gelu_pytorch_tanh.")
    return config


class Attention(Pretrained):
    """Every query sees every key."""

    def __init__(self, projections: Sequence[Projection], heads: int, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.query, self.key, self.value, self.merge = projections
        self.heads = heads

    def call(self, asking: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
        """[batch, queries, width] and [batch, keys, width] to [batch * queries, width]."""
        width = asking.shape[-1]
        depth = width // self.heads

        def by_head(projection: Projection, states: tf.Tensor) -> tf.Tensor:
            flat = tf.cast(projection(tf.reshape(states, [-1, width])), self.dtype)
            split = tf.reshape(flat, [-1, states.shape[1], self.heads, depth])
            return tf.transpose(split, [0, 2, 1, 3])  # [batch, heads, time, depth]

        queries = by_head(self.query, asking) * depth**-0.5
        scores = tf.matmul(queries, by_head(self.key, asked), transpose_b=True)
        found = tf.matmul(tf.nn.softmax(scores), by_head(self.value, asked))
        return self.merge(tf.reshape(tf.transpose(found, [0, 2, 1, 3]), [-1, width]))


class FeedForward(Pretrained):
    def __init__(self, weights: Weights, dtype: str) -> None:
        super().__init__()
        self.widen = Projection.of(weights / "fc1", dtype, compact=True)
        self.narrow = Projection.of(weights / "fc2", dtype, compact=True)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.narrow(tf.nn.gelu(self.widen(inputs), approximate=True))


class Block(Pretrained):
    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        parts = (weights / f"self_attn.{part}_proj" for part in ("q", "k", "v", "out"))
        projections = [Projection.of(part, dtype, compact=True) for part in parts]
        self.attention = Attention(projections, config["num_attention_heads"], dtype)
        self.attention_norm = Norm(weights / "layer_norm1", config["layer_norm_eps"])
        self.feedforward = FeedForward(weights / "mlp", dtype)
        self.feedforward_norm = Norm(weights / "layer_norm2", config["layer_norm_eps"])

    def call(self, states: tf.Tensor) -> tf.Tensor:
        """[batch, time, width], in and out."""
        normal = self.attention_norm(states)
        flat = tf.reshape(states, [-1, states.shape[2]]) + self.attention(normal, normal)
        flat += self.feedforward(self.feedforward_norm(flat))
        return tf.reshape(flat, [-1, *states.shape[1:]])


class Encoder(Pretrained):
    """Adds the positions, and runs the blocks: [batch, time, width], in and out."""

    def __init__(self, weights: Weights, norm: str, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        positions = weights["embeddings.position_embedding.weight"]
        self.positions = self.add_loaded("positions", positions)
        self.blocks = [
            Block(weights / "encoder.layers" / number, config, dtype)
            for number in range(config["num_hidden_layers"])
        ]
        self.norm = Norm(weights / norm, config["layer_norm_eps"])

    def call(self, states: tf.Tensor) -> tf.Tensor:
        states += self.positions.value
        for block in self.blocks:
            states = block(states)
        return self.norm(states)


class VisionTower(Pretrained):
    """Normalised pictures [batch, height, width, 3] to their patches [batch, patches, width]."""

    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        patches = weights / "embeddings.patch_embedding"
        kernel = patches["weight"].transpose(0, 2, 3, 1)  # [width, rows, columns, 3]
        self.patch_size = kernel.shape[1]
        self.embedding = Projection(kernel.reshape(len(kernel), -1), patches["bias"], dtype)
        self.encoder = Encoder(weights, "post_layernorm", config, dtype)

    def call(self, pictures: tf.Tensor) -> tf.Tensor:
        rows, columns = (side - side % self.patch_size for side in pictures.shape[1:3])
        patches = tf.nn.space_to_depth(pictures[:, :rows, :columns], self.patch_size)
        embedded = self.embedding(tf.reshape(patches, [-1, patches.shape[3]]))
        count = patches.shape[1] * patches.shape[2]
        return self.encoder(tf.reshape(embedded, [-1, count, embedded.shape[1]]))


class AttentionPooling(Pretrained):
    """A learned probe attends over the patches: [batch, patches, width] to [batch, width]."""

    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        self.probe = self.add_loaded("probe", weights["probe"])
        # The query's, key's and value's projections are stacked in one tensor here.
        stacked = (np.split(weights[f"attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
        projections = [Projection(k, bias, dtype) for k, bias in zip(*stacked, strict=True)]
        projections.append(Projection.of(weights / "attention.out_proj", dtype))
        self.attention = Attention(projections, config["num_attention_heads"], dtype)
        self.norm = Norm(weights / "layernorm", config["layer_norm_eps"])
        self.feedforward = FeedForward(weights / "mlp", dtype)

    def call(self, patches: tf.Tensor) -> tf.Tensor:
        pooled = self.attention(tf.tile(self.probe.value, [tf.shape(patches)[0], 1, 1]), patches)
        return pooled + self.feedforward(self.norm(pooled))


class ImageTower(Pretrained):
    """Normalised pictures [batch, height, width, 3] to [batch, width]."""

    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        weights, config = weights / "vision_model", with_defaults(config.get("vision_config", {}))
        self.tower = VisionTower(weights, config, dtype)
        self.pooling = AttentionPooling(weights / "head", config, dtype)

    def call(self, pictures: tf.Tensor) -> tf.Tensor:
        return self.pooling(self.tower(pictures))


class TextTower(Pretrained):
    """Embedded texts [batch, time, width] to [batch, width]. It was trained with the padding."""

    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        weights, config = weights / "text_model", with_defaults(config.get("text_config", {}))
        self.encoder = Encoder(weights, "final_layer_norm", config, dtype)
        self.head = Projection.of(weights / "head", dtype)

    def call(self, embedded: tf.Tensor) -> tf.Tensor:
        return self.head(self.encoder(embedded)[:, -1])
