"""Answers a dataset's split, a dialogue file, or the questions that you type.

t2t-avsd-decoder --output_dir=run --decode_to_file=answers.json
t2t-avsd-decoder --output_dir=run --decode_from_file=test.json --features_dir=downloads \\
    --decode_to_file=answers.json
t2t-avsd-decoder --output_dir=run --decode_interactive --video=clip.mp4
"""

import json
import sys
from typing import TYPE_CHECKING

from t2t_avsd.bin.command import Command, refuse, required
from t2t_avsd.bin.run_flags import RunFlags
from t2t_avsd.errors import UserError

if TYPE_CHECKING:
    from t2t_avsd.chat import Answer, Chat
    from t2t_avsd.runs.run import Run

command = Command(__doc__, answers=True)
RUN = RunFlags(command)
TO_FILE = command.path("decode_to_file", "Where to write the answers.")
USE_TEST_SET = command.boolean(
    "eval_use_test_set", False, "The test split, not the validation one."
)
REFERENCES = command.path("references_to_file", "Also write the split's true answers here.")
EVIDENCE = command.boolean("evidence", False, "Give each answer the times that it rests on.")
FROM_FILE = command.path("decode_from_file", "A dialogue file to answer, not a split.")
SCORE_FILE = command.path("score_file", "A dialogue file: print each answer's loss.")
FEATURES_DIR = command.path("features_dir", "The features of either file's videos.")
OPTIONAL_STREAMS = command.merged(
    "optional_streams", "", "Streams that all of a file's videos may lack, besides vggish."
)
OVERWRITE = command.overwrite()
INTERACTIVE = command.boolean("decode_interactive", False, "Chat about one video.")
VIDEO = command.path("video", "The clip, or .npy of features, to chat about.")
VIDEO_ID = command.string("video_id", None, "Or a video of the split: its first one if unset.")
WEIGHTS_DIR = command.path("weights_dir", "The extractor's weights, if it needs some.")


def main() -> None:
    trained = RUN.open()
    # Each job: the flag that asks for it, what does it, and its other flags.
    jobs = [
        (VIDEO, _chat, [INTERACTIVE, WEIGHTS_DIR, EVIDENCE]),
        (INTERACTIVE, _chat, [VIDEO_ID, USE_TEST_SET, EVIDENCE]),
        (SCORE_FILE, _score, [FEATURES_DIR, OPTIONAL_STREAMS]),
        (FROM_FILE, _decode, [FEATURES_DIR, OPTIONAL_STREAMS, TO_FILE, OVERWRITE, EVIDENCE]),
        (TO_FILE, _decode, [USE_TEST_SET, REFERENCES, OVERWRITE, EVIDENCE]),
    ]
    asked, job, used = next((job for job in jobs if job[0].value), jobs[-1])
    every = [flag for first, _, others in jobs for flag in (first, *others)]
    required(asked)
    unused = [flag for flag in every if all(flag is not own for own in (asked, *used))]
    refuse(unused, f"with --{asked.name}")
    if VIDEO.value or SCORE_FILE.value or FROM_FILE.value:
        RUN.refuse_other_problem(trained)
    job(trained)


def _split() -> str:
    return "test" if USE_TEST_SET.value else "validation"


def _optional_streams() -> list[str]:
    return OPTIONAL_STREAMS.value.replace(",", " ").split()


def _decode(trained: "Run") -> None:
    from t2t_avsd.decoding.destination import Origin
    from t2t_avsd.decoding.files import decode_file, decode_split
    from t2t_avsd.runs.checkpoints import read_progress

    path, checkpoint = required(TO_FILE), RUN.checkpoint(trained)
    origin = Origin(checkpoint, read_progress(checkpoint).step, RUN.inputs())
    answerer = RUN.answerer(trained, EVIDENCE.value, checkpoint)
    if FROM_FILE.value:
        turns = decode_file(
            answerer,
            FROM_FILE.value,
            required(FEATURES_DIR),
            path,
            origin,
            optional_streams=_optional_streams(),
            overwrite=OVERWRITE.value,
        )
    else:
        turns = decode_split(
            answerer,
            RUN.dataset(trained),
            _split(),
            path,
            origin,
            references=REFERENCES.value,
            overwrite=OVERWRITE.value,
        )
    print(f"Wrote {turns:,} answers to {path}.", file=sys.stderr)


def _score(trained: "Run") -> None:
    from t2t_avsd.decoding.files import score_file

    source, features_dir = required(SCORE_FILE), required(FEATURES_DIR)
    for line in score_file(RUN.answerer(trained).model, source, features_dir, _optional_streams()):
        print(json.dumps(line))


def _open_chat(trained: "Run") -> "Chat":
    from t2t_avsd.chat import Assistant

    answerer = RUN.answerer(trained, EVIDENCE.value)
    assistant = Assistant.from_run(trained, answerer, WEIGHTS_DIR.value)
    if VIDEO.value:
        return assistant.open(VIDEO.value)
    streams = [stream.name for stream in assistant.description.streams]
    example = RUN.dataset(trained).find(_split(), streams, VIDEO_ID.value)
    print(f"Video {example.dialogue.video_id}.", file=sys.stderr)
    return assistant.open(example.frames, caption=example.dialogue.caption)


def _chat(trained: "Run") -> None:
    chat = _open_chat(trained)
    at_terminal = sys.stdin.isatty()
    if at_terminal:
        import readline  # noqa: F401  # Gives `input` line editing.

        print("Ask about the video. Ctrl-D ends the chat.")
    while True:
        try:
            question = input("> " if at_terminal else "")
        except EOFError:
            return
        try:
            if question.strip():
                print(_shown(chat.ask(question)), flush=True)
        except UserError as error:
            if not at_terminal:
                raise
            print(f"Error: {error}", file=sys.stderr)  # The chat goes on.


def _shown(answer: "Answer") -> str:
    evidence = answer.evidence if EVIDENCE.value else None
    spans = ", ".join(f"{start:g} to {end:g} s" for start, end in evidence or ())
    return f"{answer} ({spans})" if spans else answer.text


def run() -> None:
    command.run(main)
