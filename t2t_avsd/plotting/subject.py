"""Which question about which video Figure 3 shows."""

from pathlib import Path

from t2t_avsd.asking.assistant import check_question
from t2t_avsd.asking.trained import TrainedAssistant
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue, Example, Turn
from t2t_avsd.errors import UserError
from t2t_avsd.plotting.film_strip import FilmStrip, samples_in
from t2t_avsd.plotting.inspection import only_turn

Subject = tuple[Example, FilmStrip | None]


def from_file(assistant: TrainedAssistant, video: Path) -> Subject:
    """A clip, which goes through the model's extractors, or a `.npy` of its features."""
    example = Example(Dialogue(video.stem, ()), assistant.features(video))
    return example, None if video.suffix.lower() == ".npy" else FilmStrip.of_file(video)


def from_dataset(
    dataset: Dataset, streams: list[str], video_id: str | None, clip: Path | None
) -> Subject:
    """By default, a video whose clip the problem offers, or else the first one held out."""
    samples = {dialogue.video_id: sample for dialogue, sample in samples_in(dataset)}
    video_id = video_id or next(iter(samples), None)
    for split in sorted(dataset.splits, key=lambda split: split == "train"):
        if video_id in (None, *(dialogue.video_id for dialogue in dataset.dialogues(split))):
            example = dataset.find(split, streams, video_id)
            break
    else:
        raise UserError(f"No split of {dataset.problem} has the video {video_id!r}.")
    if clip:
        return example, FilmStrip.of_file(clip)
    sample = samples.get(example.dialogue.video_id)
    return example, FilmStrip.of_pictures(sample.pictures(), sample.rate) if sample else None


def asking(example: Example, question: str | None, turn: int | None) -> Example:
    """With one target: a new question, that turn (from 1), or the first of the most segments."""
    dialogue = example.dialogue
    if question is not None:
        check_question(question)
        alone = Dialogue(dialogue.video_id, (Turn(question),), dialogue.caption)
        return Example(alone, example.frames)
    if turn is None:
        segments = [len(each.evidence) for each in dialogue.turns]
        return only_turn(example, segments.index(max(segments)))
    if not 1 <= turn <= len(dialogue.turns):
        raise UserError(f"Video {dialogue.video_id} has turns 1 to {len(dialogue.turns)}.")
    return only_turn(example, turn - 1)
