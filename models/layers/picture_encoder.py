"""SmolVLM2's eyes. The tokens of a few chosen pictures are the video's summary (Eq. 49)."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_avsd.pretrained.layers import Pretrained, Projection
from t2t_avsd.pretrained.siglip import VisionTower, with_defaults
from t2t_avsd.pretrained.weights import Weights

# Where transformers' defaults for SmolVLM differ from SigLIP's.
_VISION_DEFAULTS = {"num_attention_heads": 16, "image_size": 224}
_SCALE_FACTOR = 2


class PictureEncoder(Pretrained):
    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: str) -> None:
        super().__init__()
        vision = with_defaults(_VISION_DEFAULTS | config["vision_config"])
        self.side = vision["image_size"]
        self.scale = config.get("scale_factor", _SCALE_FACTOR)
        self.tower = VisionTower(weights / "vision_model", vision, dtype)
        self.projection = Projection.of(
            weights / "connector.modality_projection.proj", dtype, compact=True
        )
        self.patches = self.side // self.tower.patch_size  # Along a side.
        self.tokens = (self.patches // self.scale) ** 2

    def call(self, picture: tf.Tensor) -> tf.Tensor:
        """Normalised, [side, side, 3], to [tokens, the language model's width]."""
        patches = tf.reshape(self.tower(picture[None]), [1, self.patches, self.patches, -1])
        # The pixel shuffle: each square of scale x scale patches becomes one token.
        squares = tf.nn.space_to_depth(patches, self.scale)
        return self.projection(tf.reshape(squares, [self.tokens, -1]))
