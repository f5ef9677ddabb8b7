"""Writes a run's model as a SavedModel that needs TensorFlow alone."""

import tempfile
from pathlib import Path

import tensorflow as tf

from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import ExportDescription
from t2t_avsd.export.signatures import Signatures
from t2t_avsd.modeling.model import Compute
from t2t_avsd.runs.run import Run


def describe(run: Run, answerer: Answerer) -> ExportDescription:
    description = run.description
    return ExportDescription(
        description.problem,
        description.model,
        description.streams,
        answerer.model.reads_caption,
        answerer.hparams.as_dict(),
    )


def export(
    run: Run,
    export_dir: Path,
    hparams: DecodeHParams | None = None,
    checkpoint: Path | None = None,
    overwrite: bool = False,
) -> None:
    """The tokeniser, the vocabulary and the search go inside. It appears whole or not at all."""
    hparams = hparams or DecodeHParams()
    if hparams.return_beams:
        raise UserError("An export gives the best answer alone: leave out return_beams.")
    export_dir = export_dir.resolve()
    if export_dir.exists() and any(export_dir.iterdir()):
        if not ExportDescription.exists(export_dir):
            raise UserError(f"{export_dir} is not empty. Give a new --export_dir.")
        if not overwrite:
            raise UserError(f"{export_dir} holds an export. Give a new folder, or --overwrite.")

    answerer = run.answerer(hparams, checkpoint, Compute(hparams.precision, "portable"))
    root = tf.Module()
    root.weights = [weight.value for weight in answerer.model.weights]
    root.vocabulary = run.vocabulary
    signatures = {
        name: function.get_concrete_function()
        for name, function in Signatures(answerer).functions.items()
    }
    export_dir.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=export_dir.parent) as staging:
        new = Path(staging, "new")
        try:
            tf.saved_model.save(root, str(new), signatures)
        except tf.errors.OpError as error:
            raise UserError(f"Cannot write {export_dir}: {error.message}") from None
        describe(run, answerer).write(new)
        export_dir.mkdir(exist_ok=True)
        for old in export_dir.iterdir():  # What a user has put beside an export stays.
            if not (new / old.name).exists():
                old.rename(new / old.name)
        export_dir.rename(Path(staging, "replaced"))
        new.rename(export_dir)
