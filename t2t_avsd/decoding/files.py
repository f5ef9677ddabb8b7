"""Answers a dataset's split or a dialogue file, and writes the answers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from t2t_avsd.data.batching import batch_spec, collate, group, is_decoded, is_trained
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue, Example, Frames, Stream
from t2t_avsd.data.dialogue_files import read_dialogues, write_answers, write_dialogues
from t2t_avsd.data.feature_files import FeatureFolder
from t2t_avsd.decoding.answerer import Answerer, Beam
from t2t_avsd.errors import UserError
from t2t_avsd.files import write_atomically
from t2t_avsd.modeling.model import Model

_SCORED_DIALOGUES = 8  # In a batch.


def decode_split(answerer: Answerer, dataset: Dataset, split: str, destination: Path) -> int:
    """Returns the number of answers written."""
    answerer.model.check(dataset.dialogues(split))
    examples = dataset.read(split, [stream.name for stream in answerer.model.streams])
    answered = _answer(answerer, examples, dataset.splits[split].turns, destination)
    write_dialogues((_with_answers(*pair) for pair in answered), destination)
    return dataset.splits[split].turns


def decode_file(answerer: Answerer, source: Path, features_dir: Path, destination: Path) -> int:
    """Fills in the file's placeholders or, if it has none, answers every turn anew."""
    if destination.exists() and source.exists() and destination.samefile(source):
        raise UserError(f"The answers would overwrite {source}. Give another --decode_to_file.")
    dialogues = read_dialogues(source)
    answerer.model.check(dialogues)
    turns = sum(is_decoded(turn) for dialogue in dialogues for turn in dialogue.turns)
    examples = _with_features(dialogues, features_dir, answerer.model.streams)
    answered = _answer(answerer, examples, turns, destination)
    write_answers(source, [_with_answers(*pair) for pair in answered], destination)
    return turns


def score_file(model: Model, source: Path, features_dir: Path) -> Iterator[dict[str, object]]:
    """The negative log-likelihood of each answer that a dialogue file gives."""
    dialogues = [
        replace(d, turns=tuple(replace(turn, is_target=True) for turn in d.turns))
        for d in read_dialogues(source)
        if any(turn.answers for turn in d.turns)
    ]
    if not dialogues:
        raise UserError(f"{source} has no answer to score.")
    model.check(dialogues)
    losses = tf.function(
        lambda batch: model.answer_losses(batch, None), [batch_spec(model.streams)], autograph=False
    )
    examples = _with_features(dialogues, features_dir, model.streams)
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


def beams_path(destination: Path) -> Path:
    return destination.with_suffix(".beams.jsonl")


def _with_features(
    dialogues: Sequence[Dialogue], features_dir: Path, streams: Sequence[Stream]
) -> Iterator[Example]:
    """Checks that every file is there before it loads the first."""
    folder = FeatureFolder(features_dir, optional=[stream.name for stream in streams[1:]])
    folder.require(streams, (dialogue.video_id for dialogue in dialogues))
    return (
        Example(d, {s.name: folder.load(s, d.video_id, _pooled) for s in streams})
        for d in dialogues
    )


def _pooled(frames: Frames) -> Frames:
    """A copy in memory that TensorFlow reuses. NumPy's is ever new, and slow to first touch."""
    with tf.device("CPU"):
        return np.asarray(memoryview(tf.raw_ops.DeepCopy(x=frames)))


def _answer(
    answerer: Answerer, examples: Iterable[Example], turns: int, destination: Path
) -> list[tuple[Dialogue, list[list[Beam]]]]:
    answered = []
    with tqdm(desc="Decoding", total=turns, unit=" turns", leave=False, disable=None) as bar:
        for dialogue, answers in answerer.answer_all(examples):
            answered.append((dialogue, answers))
            bar.update(len(answers))
    if answerer.hparams.return_beams:
        write_atomically(beams_path(destination), "".join(_beam_lines(answered)))
    return answered


def _beam_lines(answered: Iterable[tuple[Dialogue, list[list[Beam]]]]) -> Iterator[str]:
    for dialogue, answers in answered:
        numbers = (n for n, turn in enumerate(dialogue.turns, 1) if is_decoded(turn))
        for number, beams in zip(numbers, answers, strict=True):
            listed = [{"answer": beam.text, "score": beam.score} for beam in beams]
            yield (
                json.dumps({"image_id": dialogue.video_id, "turn": number, "beams": listed}) + "\n"
            )


def _with_answers(dialogue: Dialogue, answers: list[list[Beam]]) -> Dialogue:
    """The references' evidence goes with their answers, or it would be scored as the model's."""
    turns = list(dialogue.turns)
    numbers = [number for number, turn in enumerate(turns) if is_decoded(turn)]
    for number, (best, *_) in zip(numbers, answers, strict=True):
        turns[number] = replace(turns[number], answers=(best.text,), evidence=best.evidence)
    return replace(dialogue, turns=tuple(turns))
