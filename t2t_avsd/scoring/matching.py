"""Pairs a system's answers with their references, by video and turn and never by position."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.data.dialogue_files import DialogueFile
from t2t_avsd.data.layouts import PLACEHOLDER
from t2t_avsd.decoding.record import answered_turns, record_path
from t2t_avsd.errors import UserError
from t2t_avsd.files import read_bytes
from t2t_avsd.scoring import copies, official
from t2t_avsd.scoring.coco import read_coco
from t2t_avsd.scoring.iou import MAX_SECONDS
from t2t_avsd.scoring.protocols import Protocol

_FAULTS_SHOWN = 10
_LAST_TURN_HINT = "To score last turns alone, use the protocol dstc7, dstc8 or dstc10."

Turns = dict[int, Turn]  # By number, from 1.
Key = tuple[str, tuple[str, ...]]  # A video, and its questions if it has several dialogues.


@dataclass(frozen=True)
class Target:
    """A turn that is scored. `turn.answers` are its references."""

    video_id: str
    number: int  # From 1.
    dialogue: int  # Turns of one dialogue share this.
    turn: Turn


class References:
    """The turns that a protocol scores in a file, in an order that is not the file's."""

    def __init__(self, path: Path, protocol: Protocol) -> None:
        self._path = path
        self._last_only = protocol.last_turn_only
        self.notes: list[str] = []  # What a reader of the scores should know.
        data = read_bytes(path)
        coco = read_coco(path, data)
        self.is_coco = coco is not None
        dialogues = (
            [
                (video_id, {number: Turn("", tuple(turns[number])) for number in sorted(turns)})
                for video_id, turns in coco.items()
            ]
            if coco
            else _numbered(DialogueFile(path, data).dialogues(require_questions=False))
        )
        self.official = official.recognize((v, turns[max(turns)].answers) for v, turns in dialogues)
        self._check_protocol(protocol)
        self._dialogues_about = Counter(video_id for video_id, _ in dialogues)
        self._dialogues = dict(sorted(self._by_key(path, dialogues).items()))
        self.targets = [
            Target(video_id, number, index, turn)
            for index, ((video_id, _), turns) in enumerate(self._dialogues.items())
            for number, turn in self._scored(turns).items()
        ]
        _refuse(
            f"{path} cannot serve as references",
            (
                f"video {t.video_id}, turn {t.number}: {f}"
                for t in self.targets
                for f in _reference_faults(t.turn)
            ),
        )

    def answers_in(self, path: Path) -> list[Turn]:
        """A system's turn for each target. Each holds exactly one answer."""
        dialogues = DialogueFile(path).dialogues(require_questions=False)
        given = self._by_key(path, _numbered(dialogues))
        lacks_history = not self._last_only and all(len(turns) == 1 for turns in given.values())
        answers, faults = [], []
        for key, expected in self._dialogues.items():
            turns = given.pop(key, {})
            last = max(expected)
            # History may be left out, but a longer dialogue is an answer to a later question,
            # unless it is the references that have left theirs out.
            is_bare = self._last_only and last == 1 and not self.is_coco
            if len(turns) > last and not is_bare:
                faults.append(
                    f"video {key[0]}, turn {len(turns)}: the references end at turn {last}"
                )
            for number, reference in self._scored(expected).items():
                turn = turns.get(len(turns) if self._last_only else number)
                where = f"video {key[0]}, turn {number}"
                faults += [f"{where}: {fault}" for fault in _mismatches(turn, reference)]
                answers += [turn] if turn else []
        faults += [f"video {video_id}: the references lack this dialogue" for video_id, _ in given]
        _refuse(f"{path} does not match {self._path}", faults, [_LAST_TURN_HINT] * lacks_history)
        if (answered := answered_turns(path, dialogues)) is None:
            self._refuse_copied_history(path, answers)
        else:
            self._hold_to_record(path, dialogues, answered)
        return answers

    def _check_protocol(self, protocol: Protocol) -> None:
        if not self.official or self.official.protocol == protocol.name:
            return
        fact = f"{self._path} holds {self.official.name}"
        if protocol.last_turn_only:
            raise UserError(
                f"{fact}, which {protocol.name} would score wrongly. "
                f"Use --protocol={self.official.protocol}."
            )
        self.notes.append(f"{fact}, whose published scores are by {self.official.protocol}.")

    def _scored(self, turns: Turns) -> Turns:
        return {max(turns): turns[max(turns)]} if self._last_only else turns

    def _by_key(self, path: Path, dialogues: Sequence[tuple[str, Turns]]) -> dict[Key, Turns]:
        keys = [
            (video_id, tuple(_letters(turn.question) for turn in self._scored(turns).values()))
            if self._dialogues_about[video_id] > 1
            else (video_id, ())
            for video_id, turns in dialogues
        ]
        _refuse(
            f"{path} has duplicated answers",
            (
                f"video {video_id}: its dialogue is given {count} times"
                for (video_id, _), count in Counter(keys).items()
                if count > 1
            ),
        )
        return {key: turns for key, (_, turns) in zip(keys, dialogues, strict=True)}

    def _hold_to_record(
        self, path: Path, dialogues: Sequence[Dialogue], answered: Sequence[set[int]]
    ) -> None:
        """The decoder says which turns it answered. The others were given to it."""
        given = self._by_key(path, _numbered(dialogues))
        _refuse(
            f"{path} holds turns that the model did not answer, as {record_path(path).name} says",
            (
                f"video {key[0]}, turn {number}: the answer was given to it"
                for (key, turns), own in zip(given.items(), answered, strict=True)
                for number in self._scored(turns if self._last_only else self._dialogues[key])
                if number not in own
            ),
            [_LAST_TURN_HINT] * (not self._last_only),
        )

    def _refuse_copied_history(self, path: Path, answers: Sequence[Turn]) -> None:
        """A challenge submission holds the true history, which would score as perfect answers."""
        pairs: list[list[copies.Pair]] = [[] for _ in self._dialogues]
        for target, turn in zip(self.targets, answers, strict=True):
            is_copy = _letters(turn.answers[0]) in map(_letters, target.turn.answers)
            pairs[target.dialogue].append(copies.Pair(target.turn.answers[0], is_copy))
        if found := copies.copied_history(pairs):
            first, _ = list(self._dialogues)[found[0]]
            raise UserError(
                f"{path} answers only the last turn of {len(found):,} dialogues, such as video "
                f"{first}: their other {sum(len(pairs[n]) - 1 for n in found):,} answers are "
                f"copies of the references. {_LAST_TURN_HINT}"
            )
        if count := copies.doubtful_copies(pairs):
            self.notes.append(
                f"{count:,} of the {len(answers):,} answers in {path} are copies of the "
                "references. If the system was given them, these scores are too high."
            )


def _numbered(dialogues: Sequence[Dialogue]) -> list[tuple[str, Turns]]:
    """An id's "é" is saved in two ways."""
    return [(normalize("NFC", d.video_id), dict(enumerate(d.turns, 1))) for d in dialogues]


def _letters(text: str) -> str:
    """What a text keeps, however it was tokenised or saved."""
    return "".join(filter(str.isalnum, normalize("NFKD", text).casefold()))


def _faults(turn: Turn) -> Iterable[str]:
    if not turn.answers:
        yield f"the answer is still {PLACEHOLDER}"
    if any(abs(time) > MAX_SECONDS for span in turn.evidence for time in span):
        yield f"a timestamp is over the limit of {MAX_SECONDS:,.0f} seconds"


def _reference_faults(turn: Turn) -> Iterable[str]:
    yield from _faults(turn)
    if not all(map(str.strip, turn.answers)):
        yield "the answer is empty"


def _mismatches(turn: Turn | None, reference: Turn) -> Iterable[str]:
    if turn is None:
        yield "the answer is missing"
        return
    yield from _faults(turn)
    if len(turn.answers) > 1:
        yield f"{len(turn.answers)} answers, where one is scored"
    asked, expected = _letters(turn.question), _letters(reference.question)
    if asked and expected and asked != expected:
        yield f"the question is {turn.question!r}, but {reference.question!r} in the references"


def _refuse(heading: str, faults: Iterable[str], hints: Sequence[str] = ()) -> None:
    if found := list(faults):
        more = [f"and {len(found) - _FAULTS_SHOWN:,} more"] if found[_FAULTS_SHOWN:] else []
        raise UserError("\n  ".join([f"{heading}:", *found[:_FAULTS_SHOWN], *more, *hints]))
