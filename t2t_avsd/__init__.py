"""Multi-turn video question answering with question-guided video representations."""

import os
from typing import TYPE_CHECKING

from t2t_avsd.asking.remote import Remote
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
    *,
    reader_url: str = "",
    reader_model: str = "",
    reader_timeout: float = Remote.timeout,
) -> Assistant:
    """Loads a run, an export or, given "hf:OWNER/NAME" or nothing, a pretrained model.

    `weights_dir` holds pretrained weights, in place of Hugging Face. `hparams` are a pretrained
    model's: a run has its own. With `reader_url` and `reader_model`, the pretrained guide chooses
    frames, and a model on that server answers from them.
    """
    from t2t_avsd import runtime
    from t2t_avsd.asking import loading

    is_remote = reader_url or reader_model
    if is_remote and folder is not None:
        raise UserError("Give either a model to load, or reader_url and reader_model.")
    remote = Remote(reader_url, reader_model, reader_timeout) if is_remote else None
    source = loading.DEFAULT_PRETRAINED if folder is None else folder
    is_pretrained = isinstance(source, str) and source.startswith("hf:")
    if checkpoint if is_pretrained else hparams:
        raise UserError("A checkpoint goes with a run, and hparams go with a pretrained model.")
    runtime.start_tensorflow()
    loading.use_devices()
    weights = user_path(weights_dir) if weights_dir else None
    if is_pretrained:
        return loading.from_pretrained(remote or str(source), hparams, decode_hparams, weights)
    chosen = user_path(checkpoint) if checkpoint else None
    return loading.from_folder(user_path(source), decode_hparams, chosen, weights)
