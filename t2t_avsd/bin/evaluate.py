"""Scores models on a file of questions, and tests whether they use the video and the history.

t2t-avsd-evaluate --questions=questions.csv --videos=clips --limit=100
t2t-avsd-evaluate --questions=validation.json --features_dir=features run other_run

A MODEL is a run, an export or hf:OWNER/NAME. Each is compared with the first.
"""

import json
import sys
from pathlib import Path

from t2t_avsd.bin.command import Command, required
from t2t_avsd.bin.compared_flags import ComparedFlags
from t2t_avsd.errors import UserError
from t2t_avsd.outputs import claim

command = Command(__doc__, arguments="[MODEL...]")
ASSISTANT = ComparedFlags(command)
QUESTIONS = command.path("questions", "A table or a dialogue file, with the true answers.")
VIDEOS = command.path("videos", "The folder that holds its videos.")
FEATURES_DIR = command.path("features_dir", "Or their features. With both, these are reused.")
INSTRUCTION = command.string("instruction", "", 'Joins every question: "Answer in one word."')
REPORT = command.path("report", "The page to write, evaluation.html if unset. JSON goes beside it.")
LIMIT = command.integer("limit", None, "Ask only a sample of this many questions.", 1)
SAMPLES = command.integer("bootstrap_samples", 1000, "How many sets to draw, for the intervals.")
SEED = command.integer("random_seed", 0, "The seed of the sample, the swaps and the bootstrap.")
OVERWRITE = command.overwrite()


def main() -> None:
    from t2t_avsd.asking.assistant import check_text
    from t2t_avsd.asking.video_folder import VideoFolder
    from t2t_avsd.evaluation.exam import Exam
    from t2t_avsd.evaluation.findings import evaluate
    from t2t_avsd.evaluation.page import as_html
    from t2t_avsd.evaluation.sections import as_text
    from t2t_avsd.scoring.bootstrap import check_samples
    from t2t_avsd.video.stream_folder import printable

    ASSISTANT.check()
    check_text(INSTRUCTION.value)
    check_samples(SAMPLES.value)
    source, path = required(QUESTIONS), REPORT.value or Path("evaluation.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report is a page, so its name ends in .html, unlike {path}.")
    if ASSISTANT.any_is_pretrained and not VIDEOS.value:
        raise UserError("Give --videos, since a pretrained model reads the clips, or name a run.")
    if not (VIDEOS.value or FEATURES_DIR.value):
        raise UserError("Give --videos or --features_dir.")

    folder = VideoFolder(VIDEOS.value, FEATURES_DIR.value)
    exam = Exam.read(source, folder, LIMIT.value, SEED.value)
    inputs = [source, *folder.clips, *ASSISTANT.inputs()]
    page, figures = (
        claim(each, "t2t-avsd-evaluate", inputs=inputs, overwrite=OVERWRITE.value)
        for each in (path, path.with_suffix(".json"))
    )
    findings = evaluate(exam, ASSISTANT.load_all(), INSTRUCTION.value, SAMPLES.value, SEED.value)
    figures.write(json.dumps(findings.as_json(), indent=1, allow_nan=False) + "\n")
    page.write(as_html(findings))

    print(as_text(findings))
    of_models = [f"{trial.name}: {note}" for trial in findings.trials for note in trial.notes]
    for note in *findings.notes, *of_models:
        print(f"Note: {printable(note)}", file=sys.stderr)
    print(f"Wrote {page.path} and {figures.path}.", file=sys.stderr)


def run() -> None:
    command.run(main)
