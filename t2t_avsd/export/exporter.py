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

_GRAPH, _STAGING = Path("saved_model.pb"), ".partial"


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
    """The tokeniser, the vocabulary and the search go inside."""
    hparams = hparams or run.decode_hparams()
    if hparams.return_beams:
        raise UserError("An export gives the best answer alone: leave out return_beams.")
    if any(not path.name.startswith(_STAGING) for path in export_dir.glob("*")):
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
    export_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=export_dir) as folder:
        staging = Path(folder)
        try:
            tf.saved_model.save(root, folder, signatures)
        except tf.errors.OpError as error:
            raise UserError(f"Cannot write {export_dir}: {error.message}") from None
        # The graph goes first and comes last, so that no loader sees a mixture of two exports.
        # Whatever else a user keeps in the folder is never touched.
        (export_dir / _GRAPH).unlink(missing_ok=True)
        describe(run, answerer).write(export_dir)
        files = (path.relative_to(staging) for path in staging.rglob("*") if path.is_file())
        for name in sorted(files, key=lambda name: name == _GRAPH):
            (export_dir / name).parent.mkdir(exist_ok=True)
            (staging / name).replace(export_dir / name)
