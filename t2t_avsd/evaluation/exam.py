"""The questions that every model is asked, with their true answers and their videos."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from t2t_avsd.asking.assistant import Assistant, NamedVideo, check_question
from t2t_avsd.asking.video_folder import VideoFolder, check_videos
from t2t_avsd.data.dialogue import Turn
from t2t_avsd.data.dialogue_files import DialogueFile, refuse_shared_ids
from t2t_avsd.data.feature_files import FeatureFolder
from t2t_avsd.errors import UserError, naming
from t2t_avsd.evaluation.kinds import kind_of
from t2t_avsd.scoring.matching import reference_faults
from t2t_avsd.scoring.short_answers import are_short
from t2t_avsd.text.tokenizer import words_of

Task = Literal["sentences", "short_answers", "candidates"]


@dataclass(frozen=True)
class Question:
    video: str  # As its file names it.
    turn: Turn
    number: int  # In its dialogue, from 1.
    history: tuple[str, ...]  # With the true earlier answers.
    caption: str
    kind: str


class Guess(NamedTuple):
    text: str
    ranking: list[int]  # Of the question's candidates.


@dataclass(frozen=True)
class Exam:
    path: Path
    questions: list[Question]
    in_file: int  # More than those, if they are a sample.
    commonest: list[Guess]  # For each question, from the whole file's answers.
    has_short_answers: bool
    folder: VideoFolder
    videos: list[NamedVideo]  # Each question's.
    swaps: dict[NamedVideo, NamedVideo]  # What stands in for each, if there is another.
    notes: list[str]

    @classmethod
    def read(cls, path: Path, folder: VideoFolder, limit: int | None, seed: int) -> Exam:
        """Every turn that has an answer or, with `limit`, a sample of that many."""
        file = DialogueFile(path)
        dialogues = file.dialogues(require_answers=False)
        places = (slot.where for slot, _ in file.slots_of(dialogues))
        every = []
        for dialogue in dialogues:
            for turn, history in zip(dialogue.turns, dialogue.histories(), strict=True):
                with naming(next(places)):
                    if not turn.answers:
                        continue
                    check_question(turn.question)
                    for fault in reference_faults(turn, bool(turn.candidates)):
                        raise UserError(f"{fault}.")
                number, kind = 1 + len(history) // 2, kind_of(turn.question)
                every.append(
                    Question(dialogue.video, turn, number, history, dialogue.caption, kind)
                )
        if not every:
            raise UserError(f"{path} gives no answers, so there is nothing to score against.")
        if folder.features_dir:
            refuse_shared_ids(dialogues)

        # A larger sample holds every smaller one of the same seed.
        order = random.Random(seed).sample(range(len(every)), len(every))
        questions = [every[number] for number in sorted(order[:limit])]
        videos = _found([question.video for question in questions], folder)
        unanswered = sum(len(dialogue.turns) for dialogue in dialogues) - len(every)
        notes = [f"Questions with no answer are left out: {unanswered:,}."] * bool(unanswered)
        is_short = are_short([question.turn.answers for question in every])
        commonest, swaps = list(_commonest(questions, every)), _swaps(videos, seed)
        return cls(path, questions, len(every), commonest, is_short, folder, videos, swaps, notes)

    def task(self, assistants: Sequence[Assistant]) -> tuple[Task, list[str]]:
        """How they are all scored, and any note on that."""
        free: Task = "short_answers" if self.has_short_answers else "sentences"
        have_candidates = [bool(question.turn.candidates) for question in self.questions]
        if not any(have_candidates):
            return free, []
        if not all(have_candidates):
            reason = "some questions have none"
        elif not all(assistant.gives_likelihoods for assistant in assistants):
            reason = "a model here has no likelihoods to rank them by"
        else:
            return "candidates", []
        return free, [f"The candidates are not used, because {reason}."]

    def check(self, assistant: Assistant) -> list[str]:
        """Refuses now whatever would stop the work midway. Returns notes on its inputs."""
        pairs = list(zip(self.questions, self.videos, strict=True))
        if features_dir := self.folder.features_dir:  # Otherwise, every clip has been checked.
            if assistant.reads_pictures:
                self.folder.require_all([question.video for question in self.questions])
            elif unfilmed := [video.name for video in self.videos if not video.clip]:
                FeatureFolder(features_dir).require(assistant.description.streams[:1], unfilmed)
        return check_videos(assistant, [(video, question.caption) for question, video in pairs])


def _found(names: Sequence[str], folder: VideoFolder) -> list[NamedVideo]:
    folder.require_any(names)
    if not folder.features_dir:
        folder.require_all(names)
    found = {}
    for name in dict.fromkeys(names):
        with naming(f"Video {name}"):
            found[name] = folder.find(name)
    return [found[name] for name in names]


def _swaps(videos: Sequence[NamedVideo], seed: int) -> dict[NamedVideo, NamedVideo]:
    """One shuffled ring, so that no video stands in for itself, or for two."""
    ring = list(dict.fromkeys(videos))
    random.Random(seed).shuffle(ring)
    return dict(zip(ring, [*ring[1:], ring[0]], strict=True)) if ring[1:] else {}


def _commonest(asked: Sequence[Question], every: Sequence[Question]) -> Iterator[Guess]:
    """By how often each answer is given to that kind of question.

    One that only the question's own video has does not count: in a small file, it would be right.
    """
    alike: dict[tuple[str, ...], list[Question]] = defaultdict(list)
    for question in every:
        alike[question.kind, *words_of(question.turn.answers[0])].append(question)
    by_kind = defaultdict(list)
    for same in sorted(alike.values(), key=len, reverse=True):
        by_kind[same[0].kind].append(same)

    def uses(same: Sequence[Question], question: Question) -> int:
        return len(same) * any(other.video != question.video for other in same)

    for question in asked:
        texts = (same[0].turn.answers[0] for same in by_kind[question.kind] if uses(same, question))
        places = sorted(
            (-uses(alike.get((question.kind, *words_of(text)), ()), question), text, number)
            for number, text in enumerate(question.turn.candidates)
        )
        yield Guess(next(texts, ""), [number for *_, number in places])
