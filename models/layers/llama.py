"""Llama's blocks, which are SmolVLM2's language model: the paper's sections 3.3 to 3.5 in one."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from t2t_avsd.models.kernels.self_attention import Cache, attend, bias_of
from t2t_avsd.pretrained.layers import Norm, Pretrained, Projection
from t2t_avsd.pretrained.weights import Weights

# config.json leaves out whatever equals these defaults of transformers' LlamaConfig.
_DEFAULTS: dict[str, Any] = {
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10_000,
}
# What the blocks compute. A config that leaves one out means this too.
_FIXED = {"model_type": "llama", "hidden_act": "silu", "rope_type": "default"}


class Block(Pretrained):
    def __init__(self, weights: Weights, epsilon: float, dtype: str) -> None:
        super().__init__()
        self.attention_norm = Norm(weights / "input_layernorm", epsilon)
        self.query, self.key, self.value, self.merge = (
            Projection.of(weights / f"self_attn.{part}_proj", dtype) for part in "qkvo"
        )
        self.feedforward_norm = Norm(weights / "post_attention_layernorm", epsilon)
        self.gate, self.widen, self.narrow = (
            Projection.of(weights / f"mlp.{part}_proj", dtype) for part in ("gate", "up", "down")
        )


class Llama(Pretrained):
    """Each of several rows goes on from one `shared` prompt, with a cache of its `own`."""

    def __init__(
        self, weights: Weights, head: Weights, config: Mapping[str, Any], dtype: str
    ) -> None:
        super().__init__()
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        config = _DEFAULTS | dict(config) | rope
        for key, value in _FIXED.items():
            if config.get(key, value) != value:
                raise ValueError(f"its {key} is {config[key]}, not {value}.")
        self.width, heads = config["hidden_size"], config["num_attention_heads"]
        self.depth = config.get("head_dim") or self.width // heads
        self.key_heads = config.get("num_key_value_heads") or heads
        self.group = heads // self.key_heads  # The query heads that share a key head.
        self.positions, self.theta = config["max_position_embeddings"], float(config["rope_theta"])
        self.head = Projection.of(head, dtype)  # First, while there is room for its copy.
        self.blocks = [
            Block(weights / "layers" / number, config["rms_norm_eps"], dtype)
            for number in range(config["num_hidden_layers"])
        ]
        self.norm = Norm(weights / "norm", config["rms_norm_eps"])

    def empty_caches(self) -> list[Cache]:
        nothing = tf.zeros([1, self.key_heads, 0, self.depth])
        return [Cache(nothing, nothing)] * len(self.blocks)

    def call(
        self, embedded: tf.Tensor, shared: Sequence[Cache], own: Sequence[Cache]
    ) -> tuple[tf.Tensor, list[Cache]]:
        """Reads `embedded` [rows, time, width]: the next token's logits, and `own` with them."""
        rows, time = tf.shape(embedded)[0], tf.shape(embedded)[1]
        before = tf.shape(shared[0].keys)[2] + tf.shape(own[0].keys)[2]
        positions = before + tf.range(time)
        rotate = _Rotation(positions, self.depth, self.theta)
        # A key head's queries are laid end to end, [group * time], so its keys are read once.
        bias = bias_of(
            tf.tile(tf.range(before + time) <= positions[:, None], [self.group, 1])[None]
        )

        def by_head(flat: tf.Tensor) -> tf.Tensor:
            """[rows * time, heads * depth] to [rows, heads, time, depth]."""
            heads = flat.shape[1] // self.depth
            return tf.transpose(tf.reshape(flat, [rows, time, heads, self.depth]), [0, 2, 1, 3])

        states, caches = tf.reshape(embedded, [-1, self.width]), []
        for block, prompt, cache in zip(self.blocks, shared, own, strict=True):
            normal = block.attention_norm(states)
            queries = rotate(by_head(block.query(normal) * self.depth**-0.5))
            new = Cache(rotate(by_head(block.key(normal))), by_head(block.value(normal)))
            caches.append(cache.joined(new))
            grouped = tf.reshape(queries, [rows, self.key_heads, -1, self.depth])
            found = tf.reshape(attend(grouped, [prompt, caches[-1]], bias), tf.shape(queries))
            found = tf.reshape(tf.transpose(found, [0, 2, 1, 3]), [-1, block.merge.kernel.shape[1]])
            states += block.merge(found)
            normal = block.feedforward_norm(states)
            gate = block.gate(normal)
            states += block.narrow(gate * tf.sigmoid(gate) * block.widen(normal))
        last = tf.reshape(states, [rows, time, self.width])[:, -1]
        return self.head(self.norm(last)), caches


class _Rotation:
    """Rotary positions (Su et al., 2021), which pair a head's first half with its second."""

    def __init__(self, positions: tf.Tensor, depth: int, theta: float) -> None:
        frequencies = 1 / theta ** (tf.range(0, depth, 2, tf.float32) / depth)
        angles = tf.cast(positions, tf.float32)[:, None] * frequencies  # [time, depth / 2]
        self._cos = tf.tile(tf.cos(angles), [1, 2])
        self._sin = tf.concat([-tf.sin(angles), tf.sin(angles)], 1)

    def __call__(self, heads: tf.Tensor) -> tf.Tensor:
        """[rows, heads, time, depth], in and out."""
        first, second = tf.split(heads, 2, 3)
        return heads * self._cos + tf.concat([second, first], 3) * self._sin
