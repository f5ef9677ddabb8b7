"""Features from a pretrained image encoder on Hugging Face, one row to a picture."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from t2t_avsd import registry, runtime
from t2t_avsd.data.dialogue import Frames
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.extractor import Extractor, Picture
from t2t_avsd.pretrained.hub import ModelFiles, is_model_name
from t2t_avsd.threads import map_ahead


@registry.register_extractor("hf")
class ImageEncoder(Extractor):
    """A ResNet, SigLIP or DINOv2 from Hugging Face, such as hf:timm/resnet50.a1_in1k."""

    rate = picture_rate = 2.0
    _batch = 8

    def __init__(self, model: str, weights_dir: Path | None = None) -> None:
        """Reads the model's files from `weights_dir` if it is given, and else from the hub."""
        self._load_network(ModelFiles(model, weights_dir, "--weights_dir"), "float32")

    def _load_network(self, files: ModelFiles, precision: str) -> None:
        runtime.start_tensorflow()
        from t2t_avsd.extractors.image_network import ImageNetwork

        self._model = files.model
        self._network = ImageNetwork(files, precision)
        self.width = self._network.width
        self.picture_size = self._network.picture_size

    @property
    def variant(self) -> str:  # type: ignore[override]  # Reading all the weights takes a while.
        return f"{self._model}@{self._network.fingerprint}"

    @classmethod
    def load(cls, variant: str, weights_dir: Path | None) -> ImageEncoder:
        # keras-hub spells the same name hf://owner/model.
        model, _, named_weights = variant.removeprefix("//").partition("@")
        if not is_model_name(model):
            raise UserError("Name the encoder as hf:OWNER/MODEL, such as hf:timm/resnet50.a1_in1k.")
        encoder = cls(model, weights_dir)
        if named_weights and encoder.variant != f"{model}@{named_weights}":
            raise UserError(
                f"The weights in {weights_dir or 'the hub'} make the features {encoder.name}, "
                f"not {encoder._kind}:{variant}. Give --weights_dir the revision that made those."
            )
        return encoder

    @property
    def stream_name(self) -> str:
        return re.sub(r"\W", "_", self._model.partition("/")[2]).lower()

    def extract(self, pictures: Iterable[Picture]) -> Frames:
        remaining = iter(pictures)
        batches = iter(lambda: list(itertools.islice(remaining, self._batch)), [])
        rows = map_ahead(self._network.features, map(np.stack, batches), runtime.concurrent_calls())
        return np.concatenate(list(rows))
