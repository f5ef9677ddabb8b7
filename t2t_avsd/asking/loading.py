"""An assistant comes from one of three places: a run, an export or a pretrained model."""

from pathlib import Path

from t2t_avsd import registry
from t2t_avsd.asking.assistant import Assistant
from t2t_avsd.asking.remote import Remote
from t2t_avsd.errors import UserError
from t2t_avsd.pretrained.hub import is_model_name

DEFAULT_PRETRAINED = "hf:HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
_PRETRAINED_MODEL = "question_guided_vlm"


def use_devices(worker_gpu: int | None = None) -> None:
    """Every answer is computed as a CPU would, on a GPU that other processes can share."""
    from t2t_avsd.modeling import hardware

    hardware.use_gpus(worker_gpu)
    hardware.use_exact_float32()


def from_pretrained(
    name: str | Remote, hparams: str = "", decode_hparams: str = "", weights_dir: Path | None = None
) -> Assistant:
    reader = name if isinstance(name, Remote) else _hub_name(name)
    return registry.pretrained[_PRETRAINED_MODEL](reader, hparams, decode_hparams, weights_dir)


def _hub_name(name: str) -> str:
    kind, _, reader = name.partition(":")
    if kind != "hf" or not is_model_name(reader):
        raise UserError(f"Name a pretrained model as hf:OWNER/NAME, such as {DEFAULT_PRETRAINED}.")
    return reader


def from_folder(
    folder: Path, decode_hparams: str, checkpoint: Path | None, weights_dir: Path | None
) -> Assistant:
    """A run's or an export's."""
    from t2t_avsd.asking.trained import TrainedAssistant
    from t2t_avsd.export.description import ExportDescription

    if not ExportDescription.exists(folder):
        from t2t_avsd.runs.run import Run

        run = Run.open(folder)
        answerer = run.answerer(run.decode_hparams(decode_hparams), checkpoint)
        return TrainedAssistant.from_run(run, answerer, weights_dir)
    if decode_hparams or checkpoint:
        raise UserError(
            f"{folder} is an export, whose weights and search were fixed as it was made."
        )
    return TrainedAssistant.from_export(folder, weights_dir)
