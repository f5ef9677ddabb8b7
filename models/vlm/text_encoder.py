"""The guide encoder (section 3.2): SigLIP's text tower, whose vectors meet the index's."""

import functools

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd.models.vlm.tokenizer import Tokenizer
from t2t_avsd.pretrained.hub import ModelFiles
from t2t_avsd.pretrained.siglip import TextTower
from t2t_avsd.pretrained.weights import Table, Weights, loading

_REMEMBERED_TEXTS = 4096  # Every turn looks at its conversation's earlier questions again.


class TextEncoder:
    def __init__(self, files: ModelFiles, precision: str) -> None:
        with loading(files):
            weights = Weights(files)
            self.tower = TextTower(weights, files.json("config.json"), precision)
            self.scale = float(np.exp(weights["logit_scale"].astype(np.float32)).item())
            self._embedding = Table(weights / "text_model.embeddings.token_embedding")
            self._tokenizer = Tokenizer(files)
            self._end = self._tokenizer.special_ids["</s>"]  # It pads too.
        self._length, width = self.tower.encoder.positions.shape
        self._run = tf.function(
            self.tower, [tf.TensorSpec([1, self._length, width])], autograph=False
        )
        self.encode = functools.lru_cache(_REMEMBERED_TEXTS)(self._encode)

    def _encode(self, text: str) -> npt.NDArray[np.float32]:
        """[width]. Only as much of the text is read as the tower has positions for."""
        ids = self._tokenizer.encode(text.lower())[: self._length - 1]
        ids += [self._end] * (self._length - len(ids))
        return self._run(self._embedding(ids)[None]).numpy()[0]
