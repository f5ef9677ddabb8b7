"""The files that one decoding writes: the answers, their record, the beams and the references."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from t2t_avsd import outputs
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue
from t2t_avsd.data.dialogue_files import dialogues_text, read_dialogues
from t2t_avsd.decoding.answerer import Beam
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.decoding.record import record_path, record_text
from t2t_avsd.errors import UserError

Answered = Sequence[tuple[Dialogue, list[list[Beam]]]]  # The beams of each target turn.

# Two writers, so that answers never replace the true ones that the decoder wrote.
_ANSWERS = "t2t-avsd-decoder --decode_to_file"
_REFERENCES = "t2t-avsd-decoder --references_to_file"


@dataclass(frozen=True)
class Origin:
    """Where the weights come from."""

    checkpoint: Path | None = None
    step: int | None = None
    files: Sequence[Path] = ()  # The run's, which no output may replace.


class Destination:
    """Making one checks every file, so that no decoding is wasted and nothing is lost."""

    def __init__(
        self,
        path: Path,
        hparams: DecodeHParams,
        origin: Origin,
        inputs: Sequence[Path],
        overwrite: bool,
        dataset: Dataset | None = None,
        references: Path | None = None,
    ) -> None:
        claimed: set[Path] = set()

        def claim(path: Path, writer: str = _ANSWERS) -> outputs.Output:
            if path.resolve() in claimed:
                raise UserError(f"--references_to_file and --decode_to_file both write {path}.")
            claimed.add(path.resolve())
            is_source = dataset and _is_source(outputs.Output(path, writer), dataset)
            protected = [*inputs, *origin.files, *([path] if is_source else [])]
            return outputs.claim(path, writer, inputs=protected, overwrite=overwrite)

        self._answers = claim(path)
        self._record = None if self._answers.is_stream else claim(record_path(path))
        self._beams = claim(path.with_suffix(".beams.jsonl")) if hparams.return_beams else None
        self._references = claim(references, _REFERENCES) if references else None
        self._made_with = {
            "checkpoint": origin.checkpoint and str(origin.checkpoint),
            "step": origin.step,
            "decode_hparams": hparams.as_dict(),
        }

    def write_references(self, dialogues: Sequence[Dialogue]) -> None:
        if self._references:
            self._references.write(dialogues_text(dialogues))

    def write(self, text: str, answered: Answered) -> None:
        """The answers go last, so that they are never there without the rest."""
        if self._beams:
            self._beams.write("".join(_beam_lines(answered)))
        if self._record:
            self._record.write(record_text([d for d, _ in answered], self._made_with))
        self._answers.write(text)


def _is_source(output: outputs.Output, dataset: Dataset) -> bool:
    """A dataset keeps its source files' names and dialogues, though not their folder."""
    is_named = f" split is {output.path.resolve().name}" in dataset.report
    if not (is_named and output.path.is_file()) or output.is_ours:
        return False
    try:
        said = _said(read_dialogues(output.path))
    except UserError:
        return False
    return any(said == _said(dataset.dialogues(split)) for split in dataset.splits)


def _said(dialogues: Sequence[Dialogue]) -> list[tuple[str, tuple[str, ...]]]:
    return [(dialogue.video_id, turn.answers) for dialogue in dialogues for turn in dialogue.turns]


def _beam_lines(answered: Answered) -> Iterator[str]:
    for dialogue, answers in answered:
        numbers = (n for n, turn in enumerate(dialogue.turns, 1) if turn.is_target)
        for number, beams in zip(numbers, answers, strict=True):
            listed = [{"answer": beam.text, "score": beam.score} for beam in beams]
            yield (
                json.dumps({"image_id": dialogue.video_id, "turn": number, "beams": listed}) + "\n"
            )
