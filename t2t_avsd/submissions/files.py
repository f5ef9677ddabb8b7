"""Answers a dataset's split or a dialogue file, and writes the answers."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from t2t_avsd.asking.answer import ranking_of, unknown_words_note
from t2t_avsd.data.batching import is_decoded
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue, Example, Frames, Turn
from t2t_avsd.data.dialogue_files import DialogueFile, dialogues_text, refuse_shared_ids
from t2t_avsd.data.feature_files import SILENT_VIDEOS_LACK, FeatureFolder
from t2t_avsd.decoding.answerer import Answerer, Beam
from t2t_avsd.decoding.inputs import check_inputs
from t2t_avsd.errors import UserError, naming, unknown_name
from t2t_avsd.submissions.destination import Answered, Destination, Origin
from t2t_avsd.submissions.through_assistant import AssistantAnswerer

AnyAnswerer = Answerer | AssistantAnswerer
Chooser = Callable[[], AssistantAnswerer] | None  # The same model, as an assistant.

_UNKNOWN_ORIGIN = Origin()


def decode_split(
    answerer: AnyAnswerer,
    dataset: Dataset,
    split: str,
    path: Path,
    origin: Origin = _UNKNOWN_ORIGIN,
    *,
    references: Path | None = None,
    chooser: Chooser = None,
    overwrite: bool = False,
) -> int:
    """Returns the number of answers written. `references` is where to write the true ones."""
    dialogues = dataset.dialogues(split)
    answerer = _able(answerer, chooser, dialogues)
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
    chooser: Chooser = None,
    overwrite: bool = False,
) -> int:
    """Fills in the file's placeholders or, if it has none, answers every turn anew."""
    file = DialogueFile(source)
    dialogues = file.dialogues(require_answers=file.table is None)
    answerer = _able(answerer, chooser, dialogues)
    answerer.check(dialogues)
    examples, feature_files = _with_features(answerer, dialogues, features_dir, optional_streams)
    destination = Destination(path, answerer.hparams, origin, [source, *feature_files], overwrite)
    turns = sum(is_decoded(turn) for dialogue in dialogues for turn in dialogue.turns)
    answered = _answer(answerer, examples, turns)
    destination.write(file.text_with([dialogue for dialogue, _ in answered]), answered)
    return turns


def score_file(
    answerer: AssistantAnswerer,
    source: Path,
    features_dir: Path | None,
    optional_streams: Collection[str] = (),
) -> Iterator[dict[str, object]]:
    """The negative log-likelihood of each of a file's candidates, or else of its answers."""
    dialogues = [
        replace(d, turns=tuple(replace(turn, is_target=bool(_given(turn))) for turn in d.turns))
        for d in DialogueFile(source).dialogues(require_answers=False)
        if any(map(_given, d.turns))
    ]
    if not dialogues:
        raise UserError(f"{source} has no answer to score.")
    answerer.check(dialogues)
    examples, _ = _with_features(answerer, dialogues, features_dir, optional_streams)
    for example in examples:
        dialogue = example.dialogue
        turns = {number: turn for number, turn in enumerate(dialogue.turns, 1) if turn.is_target}
        with naming(f"Video {dialogue.video_id}"):
            weighed = answerer.weigh(example, list(map(_given, turns.values())))
        for (number, turn), own in zip(turns.items(), weighed, strict=True):
            place = {"image_id": dialogue.video_id, "turn": number, "question": turn.question}
            ranking = ranking_of(_given(turn), own)
            for n, (answer, likelihood) in enumerate(zip(_given(turn), own, strict=True)):
                rank = {"candidate": n, "rank": ranking.index(n) + 1} if own[1:] else {}
                yield {**place, "answer": answer, **likelihood._asdict(), **rank}


def _given(turn: Turn) -> tuple[str, ...]:
    return turn.candidates or turn.answers


def _able(answerer: AnyAnswerer, chooser: Chooser, dialogues: Sequence[Dialogue]) -> AnyAnswerer:
    """A run's own `Answerer` writes answers, and cannot choose among candidates."""
    has_candidates = any(turn.candidates for d in dialogues for turn in d.turns if turn.is_target)
    return chooser() if chooser and has_candidates else answerer


def _with_features(
    model: AnyAnswerer,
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
