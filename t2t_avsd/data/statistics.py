"""Counts a dataset as it is built, and reports it as the paper's Table 1 does."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from t2t_avsd.data.dialogue import Dialogue, Example
from t2t_avsd.text.tokenizer import tokenize

_VIDEOS_SHOWN = 5


@dataclass(frozen=True)
class SplitSize:
    dialogues: int
    turns: int  # Target turns.
    tokens: int  # In answered target turns, with an end token for each question and answer.


class SplitCounter:
    def __init__(self) -> None:
        from nltk import FreqDist  # Slow to import, and only a build needs it.

        self.words = FreqDist()
        self.target_tokens: list[int] = []  # For each dialogue.
        self._totals: Counter[str] = Counter()
        self._rows: Counter[str] = Counter()  # By stream.
        self._lacking: Counter[str] = Counter()

    def add(self, example: Example) -> None:
        self._totals["dialogues"] += 1
        self.target_tokens.append(0)
        for turn in example.dialogue.turns:
            question, answer = tokenize(turn.question), tokenize(turn.answer or "")
            self.words.update(question + answer)
            self._totals.update(
                questions=1,
                answers=int(bool(turn.answers)),
                question_words=len(question),
                targets=int(turn.is_target),
            )
            if turn.is_target and turn.answers:
                self.target_tokens[-1] += len(question) + len(answer) + 2
        for name, frames in example.frames.items():
            self._rows[name] += len(frames)
            self._lacking[name] += not len(frames)

    def size(self) -> SplitSize:
        totals = self._totals
        return SplitSize(totals["dialogues"], totals["targets"], sum(self.target_tokens))

    def column(self) -> dict[str, str]:
        totals = self._totals
        column = {
            "Dialogues": f"{totals['dialogues']:,}",
            "Turns (utterances)": f"{totals['questions'] + totals['answers']:,}",
            "Words": f"{self.words.N():,}",
            "Mean question length": f"{totals['question_words'] / totals['questions']:.1f}",
        }
        for name, rows in self._rows.items():
            present = totals["dialogues"] - self._lacking[name]
            column[f"Mean {name} length"] = f"{rows / max(present, 1):.1f}"
            if self._lacking[name]:
                column[f"Dialogues without {name}"] = f"{self._lacking[name]:,}"
        return column


def table(counters: Mapping[str, SplitCounter]) -> list[str]:
    columns = {split: counter.column() for split, counter in counters.items()}
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    rows = [["", *columns]]
    rows += [[label, *(column.get(label, "0") for column in columns.values())] for label in labels]
    width = max(map(len, labels))
    return [
        label.ljust(width) + "".join(cell.rjust(12) for cell in cells) for label, *cells in rows
    ]


def shared_videos(splits: Mapping[str, Sequence[Dialogue]]) -> list[str]:
    """A line for each pair of splits with videos in common, which would flatter a score."""
    videos = {split: {d.video_id for d in dialogues} for split, dialogues in splits.items()}
    lines = []
    for first, second in itertools.combinations(videos, 2):
        if shared := sorted(videos[first] & videos[second]):
            shown = ", ".join(shared[:_VIDEOS_SHOWN]) + (", ..." if shared[_VIDEOS_SHOWN:] else "")
            lines.append(f"Warning: videos in both {first} and {second}: {len(shared)} ({shown}).")
    return lines or (["No video is in two splits."] if len(splits) > 1 else [])
