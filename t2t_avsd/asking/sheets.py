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
from t2t_avsd.asking.assistant import Assistant, NamedVideo, Query, Video
from t2t_avsd.asking.journal import Journal
from t2t_avsd.asking.question_files import Conversation, QuestionFile
from t2t_avsd.asking.video_folder import VideoFolder
from t2t_avsd.data.dialogue import Dialogue, Stream
from t2t_avsd.data.feature_files import SILENT_VIDEOS_LACK, FeatureFolder
from t2t_avsd.data.layouts import evidence_cell
from t2t_avsd.data.tables import table_bytes
from t2t_avsd.decoding.inputs import check_inputs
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
    journal = Journal(None if output.is_stream else output.path)
    by_video: dict[NamedVideo, list[Conversation]] = defaultdict(list)
    failures: dict[str, str] = {}
    for conversation in file.conversations:
        try:
            by_video[videos.find(conversation.video)].append(conversation)
        except UserError as error:
            failures[conversation.video] = str(error)
    notes = _check_inputs(assistant, by_video)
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
        for question, row, given in conversation.turns:
            if row is not None:
                cells = self._answer(question, history, conversation.caption)
                yield row, cells
            history += [question, cells.tokens if given is None else given]

    def _answer(self, question: str, history: Sequence[str], caption: str) -> Cells:
        asked = [self._setting, caption, history, question]
        if kept := self._journal.get(asked):
            return Cells(*kept)
        if isinstance(self._read, UserError):
            raise self._read
        query = Query(self._read, question, history, caption, self._instruction)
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


def _check_inputs(
    assistant: Assistant, by_video: dict[NamedVideo, list[Conversation]]
) -> list[str]:
    videos = {video.name: video for video in by_video}

    def has_frames(stream: Stream, name: str) -> bool:
        clip, features_dir = videos[name].clip, videos[name].features_dir
        is_saved = features_dir and FeatureFolder(features_dir).path(stream.name, name)
        return bool(is_saved or (clip and stream.extractor))

    if any(video.clip and not video.features_dir for video in by_video):
        assistant.prepare_for_clips()
    dialogues = [Dialogue(v.name, (), c.caption) for v, own in by_video.items() for c in own]
    streams, reads_caption = assistant.description.streams, assistant.description.reads_caption
    return check_inputs(streams[1:], reads_caption, dialogues, has_frames, SILENT_VIDEOS_LACK)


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
