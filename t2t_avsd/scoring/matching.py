"""Pairs a system's answers with their references, by video and turn and never by position."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.data.dialogue_files import DialogueFile
from t2t_avsd.data.layouts import PLACEHOLDER
from t2t_avsd.decoding.record import answered_turns, record_path
from t2t_avsd.errors import UserError
from t2t_avsd.files import read_bytes
from t2t_avsd.scoring import copies, official
from t2t_avsd.scoring.choices import candidates_named
from t2t_avsd.scoring.coco import read_coco
from t2t_avsd.scoring.iou import MAX_SECONDS
from t2t_avsd.scoring.protocols import Protocol

_FAULTS_SHOWN = 10
_LAST_TURN_HINT = "To score last turns alone, use the protocol dstc7, dstc8 or dstc10."
_SUBSET_HINT = "To score only the answers that are there, give --subset."

Turns = dict[int, Turn]  # By number, from 1.


class _Talk(NamedTuple):
    """A dialogue, or one independent question."""

    video_id: str
    turns: Turns
    is_independent: bool = False


class _Key(NamedTuple):
    video_id: str
    questions: tuple[str, ...] = ()  # If the video has several talks.
    repeat: int = 0  # An independent question may be asked again, with another answer.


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
        self._protocol, self._last_only = protocol, protocol.last_turn_only
        self.notes: list[str] = []  # What a reader of the scores should know.
        data = read_bytes(path)
        coco = read_coco(path, data)
        self.is_coco = coco is not None
        talks = (
            [
                _Talk(video_id, {n: Turn("", tuple(turns[n])) for n in sorted(turns)})
                for video_id, turns in coco.items()
            ]
            if coco
            else _talks(DialogueFile(path, data).dialogues(require_questions=False))
        )
        self.official = official.recognize((v, turns[max(turns)].answers) for v, turns, _ in talks)
        self._check_protocol(protocol)
        self._dialogues_about = Counter(talk.video_id for talk in talks)
        self._dialogues = dict(sorted(self._by_key(path, talks).items()))
        self.targets = [
            Target(key.video_id, number, index, turn)
            for index, (key, turns) in enumerate(self._dialogues.items())
            for number, turn in self._scored(turns).items()
        ]
        refuse_faults(
            f"{path} cannot serve as references",
            (
                f"{self._place(key, number, turn)}: {fault}"
                for key, turns in self._dialogues.items()
                for number, turn in self._scored(turns).items()
                for fault in reference_faults(turn, protocol.has_candidates)
            ),
        )

    def answers_in(self, path: Path, subset: bool = False) -> list[Turn | None]:
        """A system's turn for each target, which holds exactly one answer.

        With `subset`, it is None where the system gave none.
        """
        dialogues = DialogueFile(path).dialogues(require_questions=False)
        answered = answered_turns(path, dialogues)
        given = self._by_key(path, _talks(_with_targets(dialogues, answered)))
        lacks_history = all(len(turns) == 1 for turns in given.values()) and any(
            len(self._scored(turns)) > 1 for turns in self._dialogues.values()
        )
        answers: list[Turn | None] = []
        faults, not_its_own, is_partial = [], [], False
        for key, expected in self._dialogues.items():
            turns = given.pop(key, {})
            last = max(expected)
            # History may be left out, but a longer dialogue is an answer to a later question,
            # unless it is the references that have left theirs out.
            is_bare = self._last_only and last == 1 and not self.is_coco
            if len(turns) > last and not is_bare:
                faults.append(
                    f"video {key.video_id}, turn {len(turns)}: the references end at turn {last}"
                )
            for number, reference in self._scored(expected).items():
                turn = turns.get(len(turns) if self._last_only else number)
                turn = turn and _with_choice(turn, reference)
                is_lacking = not (turn and turn.answers and turn.is_target)
                is_partial |= is_lacking
                answers.append(None if is_lacking else turn)
                if not (subset and is_lacking):
                    where = self._place(key, number, reference)
                    faults += [f"{where}: {fault}" for fault in self._mismatches(turn, reference)]
                    not_its_own += [f"{where}: the answer was given to it"] * is_lacking
        faults += [f"video {key.video_id}: the references lack this dialogue" for key in given]
        hints = [_LAST_TURN_HINT] * lacks_history + [_SUBSET_HINT] * (is_partial and not subset)
        refuse_faults(f"{path} does not match {self._path}", faults, hints)
        refuse_faults(
            f"{path} holds turns that the model did not answer, as {record_path(path).name} says",
            not_its_own,
            [_LAST_TURN_HINT] * (not self._last_only) + [_SUBSET_HINT],
        )
        if answered is None and self._protocol.scores_text and any(answers):
            self._refuse_copied_history(path, answers)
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

    def _place(self, key: _Key, number: int, reference: Turn) -> str:
        is_one_of_many = key.questions and len(self._dialogues[key]) == 1 and reference.question
        turn = f"the question {reference.question!r}" if is_one_of_many else f"turn {number}"
        return f"video {key.video_id}, {turn}"

    def _by_key(self, path: Path, talks: Sequence[_Talk]) -> dict[_Key, Turns]:
        keys, asked = [], Counter[_Key]()
        for video_id, turns, is_independent in talks:
            questions = tuple(_letters(turn.question) for turn in self._scored(turns).values())
            key = _Key(video_id, questions if self._dialogues_about[video_id] > 1 else ())
            keys.append(key._replace(repeat=asked[key]))
            asked[key] += is_independent
        refuse_faults(
            f"{path} has duplicated answers",
            (
                f"video {key.video_id}: its dialogue is given {count} times"
                for key, count in Counter(keys).items()
                if count > 1
            ),
        )
        return {key: talk.turns for key, talk in zip(keys, talks, strict=True)}

    def _mismatches(self, turn: Turn | None, reference: Turn) -> Iterable[str]:
        if turn is None:
            yield "the answer is missing"
            return
        yield from _faults(turn)
        if len(turn.answers) > 1:
            yield f"{len(turn.answers)} answers, where one is scored"
        asked, expected = _letters(turn.question), _letters(reference.question)
        if asked and expected and asked != expected:
            yield f"the question is {turn.question!r}, but {reference.question!r} in the references"
        if "ranks" in self._protocol.metrics:
            count = len(reference.candidates)
            if len(turn.ranking) != count:
                yield f'its "ranking" has {len(turn.ranking)} of the {count} candidates'
            elif turn.candidates not in ((), reference.candidates):
                yield "its candidates are not the references', in their order"

    def _refuse_copied_history(self, path: Path, given: Sequence[Turn | None]) -> None:
        """A challenge submission holds the true history, which would score as perfect answers."""
        answers = [(t, turn) for t, turn in zip(self.targets, given, strict=True) if turn]
        by_dialogue: dict[tuple[str, int], list[copies.Pair]] = {}
        for target, turn in answers:
            is_copy = _letters(turn.answers[0]) in map(_letters, target.turn.answers)
            own = by_dialogue.setdefault((target.video_id, target.dialogue), [])
            own.append(copies.Pair(target.turn.answers[0], is_copy))
        pairs = list(by_dialogue.values())
        if found := copies.copied_history(pairs):
            first, _ = list(by_dialogue)[found[0]]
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


def _talks(dialogues: Sequence[Dialogue]) -> list[_Talk]:
    """An id's "é" is saved in two ways."""
    return [
        _Talk(normalize("NFC", d.video_id), dict(enumerate(d.turns, 1)), d.independent)
        for dialogue in dialogues
        for d in dialogue.conversations()
    ]


def _with_targets(dialogues: list[Dialogue], answered: list[set[int]] | None) -> list[Dialogue]:
    """The decoder says which turns it answered. With no word from it, they all count."""
    marked = []
    for place, dialogue in enumerate(dialogues):
        turns = (
            replace(turn, is_target=answered is None or number in answered[place])
            for number, turn in enumerate(dialogue.turns, 1)
        )
        marked.append(replace(dialogue, turns=tuple(turns)))
    return marked


def _with_choice(turn: Turn, reference: Turn) -> Turn:
    """A system that does not repeat the candidates may give a number, or a ranking alone."""
    numbers = {str(number): text for number, text in enumerate(reference.candidates)}
    choice = turn.answer or "".join(map(str, turn.ranking[:1]))
    if choice in numbers and not (turn.answer and (turn.candidates or choice in numbers.values())):
        return replace(turn, answers=(numbers[choice],))
    return turn


def _letters(text: str) -> str:
    """What a text keeps, however it was tokenised or saved."""
    return "".join(filter(str.isalnum, normalize("NFKD", text).casefold()))


def _faults(turn: Turn) -> Iterable[str]:
    if not turn.answers:
        yield f"the answer is still {PLACEHOLDER}"
    if any(abs(time) > MAX_SECONDS for span in turn.evidence for time in span):
        yield f"a timestamp is over the limit of {MAX_SECONDS:,.0f} seconds"


def reference_faults(turn: Turn, needs_candidates: bool) -> Iterable[str]:
    yield from _faults(turn)
    if not all(map(str.strip, turn.answers)):
        yield "the answer is empty"
    elif needs_candidates and not turn.candidates:
        yield "there are no candidates"
    elif needs_candidates and turn.answers and not candidates_named(turn.answers, turn.candidates):
        yield "the answer is none of the candidates"


def refuse_faults(heading: str, faults: Iterable[str], hints: Sequence[str] = ()) -> None:
    if found := list(faults):
        more = [f"and {len(found) - _FAULTS_SHOWN:,} more"] if found[_FAULTS_SHOWN:] else []
        raise UserError("\n  ".join([f"{heading}:", *found[:_FAULTS_SHOWN], *more, *hints]))
