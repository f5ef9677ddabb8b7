"""Answers a dataset's split or a dialogue file, and writes the answers."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from t2t_avsd.asking.answer import unknown_words_note
from t2t_avsd.data.batching import batch_spec, collate, group, is_decoded, is_trained
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue, Example, Frames
from t2t_avsd.data.dialogue_files import DialogueFile, dialogues_text, refuse_shared_ids
from t2t_avsd.data.feature_files import SILENT_VIDEOS_LACK, FeatureFolder
from t2t_avsd.decoding.answerer import Answerer, Beam
from t2t_avsd.decoding.destination import Answered, Destination, Origin
from t2t_avsd.decoding.inputs import check_inputs
from t2t_avsd.decoding.through_assistant import AssistantAnswerer
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Model

AnyAnswerer = Answerer | AssistantAnswerer

_SCORED_DIALOGUES = 8  # In a batch.
_UNKNOWN_ORIGIN = Origin()


def decode_split(
    answerer: AnyAnswerer,
    dataset: Dataset,
    split: str,
    path: Path,
    origin: Origin = _UNKNOWN_ORIGIN,
    *,
    references: Path | None = None,
    overwrite: bool = False,
) -> int:
    """Returns the number of answers written. `references` is where to write the true ones."""
    dialogues = dataset.dialogues(split)
    destination = Destination(
        path, answerer.hparams, origin, [dataset.folder], overwrite, dataset, references
    )
    answerer.check(dialogues)
    # A dataset's streams were checked when it was built, but its captions were not.
    if answerer.reads_caption and (
        "train" not in dataset.splits or any(d.caption for d in dataset.dialogues("train"))
    ):
        _print_notes(check_inputs([], answerer.reads_caption, dialogues))
    destination.write_references(dialogues)
    examples = dataset.read(split, [stream.name for stream in answerer.streams])
    answered = _answer(answerer, examples, dataset.splits[split].turns)
    destination.write(dialogues_text(dialogue for dialogue, _ in answered), answered)
    return dataset.splits[split].turns


def decode_file(
    answerer: AnyAnswerer,
    source: Path,
    features_dir: Path | None,
    path: Path,
    origin: Origin = _UNKNOWN_ORIGIN,
    *,
    optional_streams: Collection[str] = (),
    overwrite: bool = False,
) -> int:
    """Fills in the file's placeholders or, if it has none, answers every turn anew."""
    file = DialogueFile(source)
    dialogues = file.dialogues(require_answers=file.table is None)
    answerer.check(dialogues)
    examples, feature_files = _with_features(answerer, dialogues, features_dir, optional_streams)
    destination = Destination(path, answerer.hparams, origin, [source, *feature_files], overwrite)
    turns = sum(is_decoded(turn) for dialogue in dialogues for turn in dialogue.turns)
    answered = _answer(answerer, examples, turns)
    destination.write(file.text_with([dialogue for dialogue, _ in answered]), answered)
    return turns


def score_file(
    model: Model, source: Path, features_dir: Path, optional_streams: Collection[str] = ()
) -> Iterator[dict[str, object]]:
    """The negative log-likelihood of each answer that a dialogue file gives."""
    dialogues = [
        replace(d, turns=tuple(replace(turn, is_target=True) for turn in d.turns))
        for d in DialogueFile(source).dialogues()
        if any(turn.answers for turn in d.turns)
    ]
    if not dialogues:
        raise UserError(f"{source} has no answer to score.")
    model.check(dialogues)
    losses = tf.function(
        lambda batch: model(batch, mode=Mode.BATCH), [batch_spec(model.streams)], autograph=False
    )
    examples, _ = _with_features(model, dialogues, features_dir, optional_streams)
    for batch in group(examples, lambda _: 1, _SCORED_DIALOGUES):
        results = (part.numpy().tolist() for part in losses(collate(batch, is_trained)))
        places = (
            {"image_id": example.dialogue.video_id, "turn": number}
            for example in batch
            for number, turn in enumerate(example.dialogue.turns, 1)
            if is_trained(turn)
        )
        for place, loss, tokens in zip(places, *results, strict=True):
            yield {**place, "loss": loss, "tokens": tokens}


def _with_features(
    model: Model | AnyAnswerer,
    dialogues: Sequence[Dialogue],
    features_dir: Path | None,
    optional: Collection[str],
) -> tuple[Iterator[Example], list[Path]]:
    """The examples, and the files behind them, which are all checked before the first is loaded."""
    streams, videos = model.streams, [dialogue.video_id for dialogue in dialogues]
    names = [stream.name for stream in streams]
    for name in set(optional) - set(names[1:]):
        raise unknown_name("optional stream", name, names[1:])
    if not (streams and features_dir):  # The model reads the clips themselves.
        return map(Example, dialogues), []
    refuse_shared_ids(dialogues)
    folder = FeatureFolder(features_dir, optional=names[1:])
    folder.require(streams, videos)
    all_may_lack = {*SILENT_VIDEOS_LACK, *optional}
    _print_notes(
        check_inputs(streams, model.reads_caption, dialogues, folder.has_frames, all_may_lack)
    )
    examples = (
        Example(d, {s.name: folder.load(s, d.video_id, _pooled) for s in streams})
        for d in dialogues
    )
    return examples, [path for n in names for video in videos if (path := folder.path(n, video))]


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def _pooled(frames: Frames) -> Frames:
    """A copy in memory that TensorFlow reuses. NumPy's is ever new, and slow to first touch."""
    with tf.device("CPU"):
        return np.asarray(memoryview(tf.raw_ops.DeepCopy(x=frames)), np.float32)


def _answer(answerer: AnyAnswerer, examples: Iterable[Example], turns: int) -> Answered:
    """Each dialogue with its best answers in place, and its beams."""
    answered = []
    with tqdm(desc="Decoding", total=turns, unit=" turns", leave=False, disable=None) as bar:
        for dialogue, answers in answerer.answer_all(examples):
            answered.append((_with_answers(dialogue, answers), answers))
            bar.update(len(answers))
    asked = (turn.question for d, _ in answered for turn in d.turns if turn.is_target)
    if unknown := sum(map(bool, map(answerer.unknown_words, asked))):
        _print_notes([unknown_words_note(unknown, turns)])
    return answered


def _with_answers(dialogue: Dialogue, answers: list[list[Beam]]) -> Dialogue:
    """The references' evidence goes with their answers, or it would be scored as the model's."""
    turns = list(dialogue.turns)
    numbers = [number for number, turn in enumerate(turns) if is_decoded(turn)]
    for number, (best, *_) in zip(numbers, answers, strict=True):
        turns[number] = replace(turns[number], answers=(best.text,), evidence=best.evidence)
    return replace(dialogue, turns=tuple(turns))
