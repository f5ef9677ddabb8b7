"""Answers questions about a video. With no question, it chats.

t2t-avsd-ask holiday.mp4 "What colour is the boat?" "Who is in it?"
t2t-avsd-ask --questions=questions.csv --videos=clips --answers=answers.csv
"""

import functools
import sys

from t2t_avsd.bin import terminal
from t2t_avsd.bin.assistant_flags import AssistantFlags
from t2t_avsd.bin.command import Command, refuse, required
from t2t_avsd.errors import UserError, naming
from t2t_avsd.paths import user_path

command = Command(__doc__, arguments="VIDEO [QUESTION...]")
ASSISTANT = AssistantFlags(command)
INSTRUCTION = command.string("instruction", "", 'Joins every question: "Answer in one word."')
JSON = command.boolean("json", False, "Print each answer as a line of JSON.")
FEATURES_DIR = command.path("features_dir", "Reuse what t2t-avsd-features saved there.")
QUESTIONS = command.path("questions", "A table with video and question, or a dialogue file.")
VIDEOS = command.path("videos", "The folder that holds the videos of --questions.")
ANSWERS = command.path("answers", "The table to write, as .csv or .tsv.")
OVERWRITE = command.overwrite()


def main() -> None:
    from t2t_avsd.asking.assistant import check_text

    ASSISTANT.check()
    check_text(INSTRUCTION.value)
    if QUESTIONS.value:
        refuse([JSON], "with --questions")
        if command.arguments:
            raise UserError("Give either a video and its questions, or --questions.")
        _answer_file()
    elif command.arguments:
        refuse([VIDEOS, ANSWERS, OVERWRITE], "without --questions")
        _converse(*command.arguments)
    else:
        raise UserError('Name a video, and ask: t2t-avsd-ask clip.mp4 "What happens?"')


def _converse(video: str, *questions: str) -> None:
    from t2t_avsd.asking.assistant import check_question
    from t2t_avsd.video.limits import DEFAULT_LIMITS
    from t2t_avsd.video.track import open_track

    # What can be refused now is, before a model is downloaded or a long video read.
    path = user_path(video)
    if not path.exists():
        raise UserError(f"There is no video {video!r}. Name the video first, and then ask.")
    if ASSISTANT.is_pretrained and path.is_file():
        with naming(path), open_track(path, DEFAULT_LIMITS):
            pass
    for question in questions:
        check_question(question)

    assistant = ASSISTANT.load()
    ASSISTANT.refuse_dataset(assistant)
    if assistant.description.reads_caption:
        print("Note: This model was trained with captions, and has none here.", file=sys.stderr)
    with terminal.reading_bar() as progress:
        chat = assistant.open(
            path, instruction=INSTRUCTION.value, features_dir=FEATURES_DIR.value, progress=progress
        )
    respond = functools.partial(terminal.print_answer, chat, after=terminal.clock_times)
    if JSON.value:
        respond = functools.partial(terminal.print_json, chat)
    for question in questions:
        respond(question)
    if not questions:
        terminal.converse(respond)


def _answer_file() -> None:
    from t2t_avsd.asking.question_files import QuestionFile
    from t2t_avsd.asking.sheets import answer_sheet, claim_sheet
    from t2t_avsd.asking.video_folder import VideoFolder

    source, path = required(QUESTIONS), required(ANSWERS)
    file = QuestionFile.read(source)
    if ASSISTANT.is_pretrained or not FEATURES_DIR.value:
        required(VIDEOS)
    videos = VideoFolder(VIDEOS.value, FEATURES_DIR.value)
    videos.require_any([conversation.video for conversation in file.conversations])
    inputs = [source, *videos.clips, *ASSISTANT.inputs()]
    output = claim_sheet(path, inputs, OVERWRITE.value)
    assistant = ASSISTANT.load()
    ASSISTANT.refuse_dataset(assistant)
    answer_sheet(assistant, file, videos, output, INSTRUCTION.value)


def run() -> None:
    command.run(main)
