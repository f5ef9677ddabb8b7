"""Multi-turn video question answering with question-guided video representations."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from t2t_avsd.errors import UserError

if TYPE_CHECKING:
    from t2t_avsd.chat import Assistant

__all__ = ["UserError", "load"]


def load(
    folder: str | os.PathLike[str],
    decode_hparams: str = "",
    checkpoint: str | os.PathLike[str] | None = None,
    weights_dir: str | os.PathLike[str] | None = None,
) -> "Assistant":
    """Loads a run or an export. `weights_dir` is for an extractor that needs one, as I3D does."""
    from t2t_avsd import runtime

    runtime.start_tensorflow(for_answering=True)
    from t2t_avsd.chat import Assistant
    from t2t_avsd.export.description import ExportDescription

    weights = Path(weights_dir) if weights_dir else None
    if not ExportDescription.exists(Path(folder)):
        from t2t_avsd.runs.run import Run

        run = Run.open(Path(folder))
        hparams = run.decode_hparams(decode_hparams)
        answerer = run.answerer(hparams, Path(checkpoint) if checkpoint else None)
        return Assistant.from_run(run, answerer, weights)
    if decode_hparams or checkpoint:
        raise UserError(
            f"{folder} is an export, whose weights and search were fixed as it was made."
        )
    return Assistant.from_export(Path(folder), weights)
