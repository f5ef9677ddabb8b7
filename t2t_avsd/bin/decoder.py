"""Answers a dataset's split, a dialogue file, or the questions that you type.

t2t-avsd-decoder --output_dir=run --decode_to_file=answers.json
t2t-avsd-decoder --output_dir=run --decode_from_file=test.json --features_dir=downloads \\
    --decode_to_file=answers.json
t2t-avsd-decoder --output_dir=run --decode_interactive --video=clip.mp4

In place of a run, it takes an export or a pretrained model.
"""

import functools
import json
import sys
from typing import TYPE_CHECKING

from t2t_avsd.bin import terminal
from t2t_avsd.bin.assistant_flags import AssistantFlags
from t2t_avsd.bin.command import Command, refuse, required
from t2t_avsd.errors import UserError

if TYPE_CHECKING:
    from t2t_avsd.asking.answer import Answer
    from t2t_avsd.asking.assistant import Assistant, Chat
    from t2t_avsd.data.dataset import Dataset
    from t2t_avsd.data.dialogue import Stream
    from t2t_avsd.submissions.destination import Origin
    from t2t_avsd.submissions.files import AnyAnswerer, Chooser

command = Command(__doc__)
ASSISTANT = AssistantFlags(command)
RUN = ASSISTANT.run
TO_FILE = command.path("decode_to_file", "Where to write the answers.")
USE_TEST_SET = command.boolean(
    "eval_use_test_set", False, "The test split, not the validation one."
)
REFERENCES = command.path("references_to_file", "Also write the split's true answers here.")
EVIDENCE = command.boolean("evidence", False, "Give each answer the times that it rests on.")
FROM_FILE = command.path("decode_from_file", "A dialogue file to answer, not a split.")
SCORE_FILE = command.path(
    "score_file", "A dialogue file: print the loss of each answer or candidate."
)
FEATURES_DIR = command.path("features_dir", "The features of either file's videos.")
OPTIONAL_STREAMS = command.merged(
    "optional_streams", "", "Streams that all of a file's videos may lack, besides vggish."
)
OVERWRITE = command.overwrite()
INTERACTIVE = command.boolean("decode_interactive", False, "Chat about one video.")
VIDEO = command.path("video", "The clip, or .npy of features, to chat about.")
VIDEO_ID = command.string("video_id", None, "Or a video of the split: its first one if unset.")
VIDEOS = command.path("videos", "For a pretrained model: the folder of the file's videos.")


def main() -> None:
    ASSISTANT.check()
    weights_dir = ASSISTANT.weights_dir
    clips = [VIDEOS, weights_dir] if ASSISTANT.is_pretrained else [OPTIONAL_STREAMS]
    # Each job: the flag that asks for it, what does it, and its other flags.
    jobs = [
        (VIDEO, _chat, [INTERACTIVE, weights_dir, EVIDENCE]),
        (INTERACTIVE, _chat, [VIDEO_ID, USE_TEST_SET, EVIDENCE]),
        (SCORE_FILE, _score, [FEATURES_DIR, *clips]),
        (FROM_FILE, _decode_file, [FEATURES_DIR, *clips, TO_FILE, OVERWRITE, EVIDENCE]),
        (TO_FILE, _decode_split, [USE_TEST_SET, REFERENCES, OVERWRITE, EVIDENCE]),
    ]
    asked, job, used = next((job for job in jobs if job[0].value), jobs[-1])
    has_file = FROM_FILE.value or SCORE_FILE.value
    if ASSISTANT.is_pretrained and not (VIDEO.value or (has_file and VIDEOS.value)):
        raise UserError(
            "Give --output_dir or --export_dir. A pretrained model reads no features, so it needs "
            "--videos, with --decode_from_file or --score_file."
        )
    every = [VIDEOS, *(flag for first, _, others in jobs for flag in (first, *others))]
    required(asked)
    unused = [flag for flag in every if all(flag is not own for own in (asked, *used))]
    refuse(unused, f"with --{asked.name}")
    job()


def _split() -> str:
    return "test" if USE_TEST_SET.value else "validation"


def _optional_streams() -> list[str]:
    return OPTIONAL_STREAMS.value.replace(",", " ").split()


def _dataset(streams: list[Stream]) -> Dataset:
    from t2t_avsd.data.dataset import Dataset
    from t2t_avsd.export.description import ExportDescription

    if not ASSISTANT.export_dir.value:
        return RUN.dataset(RUN.open())
    problem = RUN.problem.value or ExportDescription.read(ASSISTANT.export_dir.value).problem
    dataset = Dataset.open(problem, required(RUN.data_dir))
    dataset.require_streams(streams)
    return dataset


def _answerer() -> tuple[AnyAnswerer, Origin, Chooser]:
    """A run answers whole dialogues at once, which is faster than asking turn by turn."""
    from t2t_avsd.asking.trained import TrainedAssistant
    from t2t_avsd.asking.video_folder import VideoFolder
    from t2t_avsd.runs.checkpoints import read_progress
    from t2t_avsd.submissions.destination import Origin
    from t2t_avsd.submissions.through_assistant import AssistantAnswerer

    if RUN.output_dir.value:
        trained = RUN.open()
        if FROM_FILE.value:
            RUN.refuse_other_problem(trained)
        checkpoint = RUN.checkpoint(trained)
        origin = Origin(checkpoint, read_progress(checkpoint).step, RUN.inputs())
        answerer = RUN.answerer(trained, EVIDENCE.value, checkpoint)

        def chooser() -> AssistantAnswerer:
            assistant = TrainedAssistant.from_run(trained, answerer)
            return AssistantAnswerer(assistant, VideoFolder(None, None), EVIDENCE.value)

        return answerer, origin, chooser
    videos = VideoFolder(VIDEOS.value, FEATURES_DIR.value)
    assistant = ASSISTANT.load()
    if FROM_FILE.value:
        ASSISTANT.refuse_dataset(assistant)
    origin = Origin(ASSISTANT.export_dir.value, files=[*ASSISTANT.inputs(), *videos.clips])
    return AssistantAnswerer(assistant, videos, EVIDENCE.value), origin, None


def _decode_file() -> None:
    from t2t_avsd.submissions.files import decode_file

    source, path = required(FROM_FILE), required(TO_FILE)
    features_dir = FEATURES_DIR.value if ASSISTANT.is_pretrained else required(FEATURES_DIR)
    answerer, origin, chooser = _answerer()
    turns = decode_file(
        answerer,
        source,
        features_dir,
        path,
        origin,
        optional_streams=_optional_streams(),
        chooser=chooser,
        overwrite=OVERWRITE.value,
    )
    print(f"Wrote {turns:,} answers to {path}.", file=sys.stderr)


def _decode_split() -> None:
    from t2t_avsd.submissions.files import decode_split

    path = required(TO_FILE)
    answerer, origin, chooser = _answerer()
    turns = decode_split(
        answerer,
        _dataset(answerer.streams),
        _split(),
        path,
        origin,
        references=REFERENCES.value,
        chooser=chooser,
        overwrite=OVERWRITE.value,
    )
    print(f"Wrote {turns:,} answers to {path}.", file=sys.stderr)


def _score() -> None:
    from t2t_avsd.asking.assistant import NO_LIKELIHOODS
    from t2t_avsd.asking.video_folder import VideoFolder
    from t2t_avsd.submissions.files import score_file
    from t2t_avsd.submissions.through_assistant import AssistantAnswerer

    if ASSISTANT.export_dir.value:
        raise UserError(NO_LIKELIHOODS)
    features_dir = FEATURES_DIR.value if ASSISTANT.is_pretrained else required(FEATURES_DIR)
    videos, assistant = VideoFolder(VIDEOS.value, features_dir), ASSISTANT.load()
    ASSISTANT.refuse_dataset(assistant)
    answerer = AssistantAnswerer(assistant, videos, gives_evidence=False)
    for line in score_file(answerer, required(SCORE_FILE), features_dir, _optional_streams()):
        print(json.dumps(line))


def _open_chat(assistant: Assistant) -> Chat:
    if VIDEO.value:
        ASSISTANT.refuse_dataset(assistant)
        with terminal.reading_bar() as progress:
            return assistant.open(VIDEO.value, progress=progress)
    streams = assistant.description.streams
    example = _dataset(streams).find(_split(), [s.name for s in streams], VIDEO_ID.value)
    print(f"Video {example.dialogue.video_id}.", file=sys.stderr)
    return assistant.open(example.frames, caption=example.dialogue.caption)


def _chat() -> None:
    assistant = ASSISTANT.load()
    if EVIDENCE.value:
        assistant.check_evidence()
    terminal.converse(functools.partial(terminal.print_answer, _open_chat(assistant), after=_spans))


def _spans(answer: Answer) -> str:
    evidence = answer.evidence if EVIDENCE.value else None
    spans = ", ".join(f"{start:g} to {end:g} s" for start, end in evidence or ())
    return f" ({spans})" if spans else ""


def run() -> None:
    command.run(main)
