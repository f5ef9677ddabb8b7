"""Multi-turn video question answering with question-guided video representations."""

import os
from typing import TYPE_CHECKING

from t2t_avsd.errors import UserError
from t2t_avsd.paths import user_path

if TYPE_CHECKING:
    from t2t_avsd.asking.assistant import Assistant

__all__ = ["UserError", "load"]


def load(
    folder: str | os.PathLike[str] | None = None,
    decode_hparams: str = "",
    checkpoint: str | os.PathLike[str] | None = None,
    weights_dir: str | os.PathLike[str] | None = None,
    hparams: str = "",
) -> Assistant:
    """Loads a run, an export or, given "hf:OWNER/NAME" or nothing, a pretrained model.

    `weights_dir` holds pretrained weights, in place of Hugging Face. `hparams` are a pretrained
    model's: a run has its own.
    """
    from t2t_avsd import runtime
    from t2t_avsd.asking import loading

    source = loading.DEFAULT_PRETRAINED if folder is None else folder
    is_pretrained = isinstance(source, str) and source.startswith("hf:")
    if checkpoint if is_pretrained else hparams:
        raise UserError("A checkpoint goes with a run, and hparams go with a pretrained model.")
    runtime.start_tensorflow(for_answering=not is_pretrained)
    loading.use_devices()
    weights = user_path(weights_dir) if weights_dir else None
    if is_pretrained:
        return loading.from_pretrained(str(source), hparams, decode_hparams, weights)
    chosen = user_path(checkpoint) if checkpoint else None
    return loading.from_folder(user_path(source), decode_hparams, chosen, weights)
