"""Answers a file of questions into a table. Each video is read once, and a bad one passed over."""

import functools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from t2t_avsd import outputs
from t2t_avsd.asking.answer import Answer, unknown_words_note
from t2t_avsd.asking.assistant import NO_LIKELIHOODS, Assistant, NamedVideo, Query, Video
from t2t_avsd.asking.journal import Journal
from t2t_avsd.asking.question_files import Asked, Conversation, QuestionFile
from t2t_avsd.asking.video_folder import VideoFolder, check_videos
from t2t_avsd.data.feature_files import FeatureFolder
from t2t_avsd.data.layouts import evidence_cell
from t2t_avsd.data.tables import table_bytes
from t2t_avsd.errors import UserError
from t2t_avsd.files import stamp
from t2t_avsd.video.stream_folder import printable


class Cells(NamedTuple):
    """What is kept of an answer."""

    tokens: str
    text: str
    evidence: str
    has_unknown_words: bool
    notes: Sequence[str]

    @classmethod
    def of(cls, answer: Answer) -> Cells:
        spans = evidence_cell(answer.evidence or ())
        return cls(answer.tokens, answer.text, spans, bool(answer.unknown_words), answer.notes)


def claim_sheet(path: Path, inputs: Sequence[Path], overwrite: bool) -> outputs.Output:
    if path.suffix.lower() in (".json", ".jsonl", ".xlsx", ".xls", ".ods"):
        raise UserError(
            f"Cannot write {path}: --answers is a .csv or a .tsv. "
            "For a challenge's JSON, use t2t-avsd-decoder."
        )
    return outputs.claim(path, "t2t-avsd-ask", inputs=inputs, overwrite=overwrite)


def answer_sheet(
    assistant: Assistant,
    file: QuestionFile,
    videos: VideoFolder,
    output: outputs.Output,
    instruction: str = "",
) -> None:
    """Writes every row, and then raises `UserError` if some have no answer."""
    if not assistant.gives_likelihoods and any(
        t.choices for c in file.conversations for t in c.turns
    ):
        raise UserError(NO_LIKELIHOODS)
    journal = Journal(None if output.is_stream else output.path)
    by_video: dict[NamedVideo, list[Conversation]] = defaultdict(list)
    failures: dict[str, str] = {}
    for conversation in file.conversations:
        try:
            by_video[videos.find(conversation.video)].append(conversation)
        except UserError as error:
            failures[conversation.video] = str(error)
    notes = check_videos(assistant, [(v, c.caption) for v, own in by_video.items() for c in own])
    streams = tuple(stream.name for stream in assistant.description.streams)

    answers: dict[int, Cells] = {}
    total = len(file.table.rows)
    with tqdm(desc="Answering", total=total, unit=" questions", leave=False, disable=None) as bar:
        for video, conversations in by_video.items():
            asker = _Asker(assistant, video._replace(may_lack=streams), journal, instruction, bar)
            for conversation in conversations:
                try:
                    for row, cells in asker.hold(conversation):
                        answers[row] = cells
                        bar.update()
                except UserError as error:
                    failures[conversation.video] = str(error)

    output.write(_filled(file, answers, output.path))
    if unknown := sum(cells.has_unknown_words for cells in answers.values()):
        notes.append(unknown_words_note(unknown, len(answers)))
    for note in dict.fromkeys([*notes, *(n for cells in answers.values() for n in cells.notes)]):
        print(f"Note: {note}", file=sys.stderr)
    print(f"Wrote {len(answers):,} answers to {output.path}.", file=sys.stderr)
    if failures:
        lines = [printable(f"  {video}: {reason}") for video, reason in failures.items()]
        heading = f"{total - len(answers):,} of {total:,} questions have no answer:"
        raise UserError("\n".join([heading, *lines, "Run this again to answer only those."]))
    journal.remove()


class _Asker:
    """Asks about one video, which it reads only if the journal lacks an answer."""

    def __init__(
        self, assistant: Assistant, video: NamedVideo, journal: Journal, instruction: str, bar: tqdm
    ) -> None:
        self._assistant, self._video, self._journal = assistant, video, journal
        self._instruction, self._bar = instruction, bar
        files = [video.clip, *_feature_files(assistant, video)]
        self._setting = [
            assistant.identity,
            instruction,
            video.name,
            [stamp(f) for f in files if f],
        ]

    def hold(self, conversation: Conversation) -> Iterator[tuple[int, Cells]]:
        history: list[str] = []
        for turn in conversation.turns:
            if turn.row is not None:
                cells = self._answer(turn, history, conversation.caption)
                yield turn.row, cells
            history += [turn.question, cells.tokens if turn.given is None else turn.given]

    def _answer(self, turn: Asked, history: Sequence[str], caption: str) -> Cells:
        asked = [self._setting, caption, history, turn.question, *turn.choices]
        if kept := self._journal.get(asked):
            return Cells(*kept)
        if isinstance(self._read, UserError):
            raise self._read
        query = Query(self._read, turn.question, history, caption, self._instruction)
        if turn.choices:
            candidates, written = zip(*turn.choices, strict=True)
            [choice] = self._assistant.choose([query], [candidates])
            cells = Cells.of(choice.answer)._replace(text=written[choice.ranking[0]])
        else:
            cells = Cells.of(*self._assistant.answer([query]))
        self._journal.add(asked, cells)
        return cells

    @functools.cached_property
    def _read(self) -> Video | UserError:
        def show(fraction: float) -> None:
            self._bar.set_postfix_str(
                f"reading {printable(self._video.name)}: {fraction:.0%}", False
            )
            self._bar.update(0)

        try:
            return self._assistant.read(self._video, show)
        except UserError as error:
            return UserError(str(error).removeprefix(f"{self._video.clip}: "))
        finally:
            self._bar.set_postfix_str("", False)


def _feature_files(assistant: Assistant, video: NamedVideo) -> list[Path | None]:
    if not video.features_dir or assistant.reads_pictures:
        return []
    folder = FeatureFolder(video.features_dir)
    return [folder.path(stream.name, video.name) for stream in assistant.description.streams]


def _filled(file: QuestionFile, answers: dict[int, Cells], path: Path) -> bytes:
    table = file.table.filled(
        {
            "answer": {row: cells.text for row, cells in answers.items()},
            "evidence": {row: cells.evidence for row, cells in answers.items()},
        }
    )
    # A spreadsheet that saves semicolons expects them too.
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ";" if table.delimiter == ";" else ","
    return table_bytes(replace(table, delimiter=delimiter))
