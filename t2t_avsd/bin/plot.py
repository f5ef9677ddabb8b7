"""Draws the paper's Figures 3 and 4, and learning curves, as PNG, SVG or PDF.

t2t-avsd-plot --output_dir=run --figure=attention --plot_to_file=figure3.pdf
t2t-avsd-plot --output_dir=run --figure=attention --plot_to_file=clip.png \\
    --video=clip.mp4 --question="What is he holding?"
t2t-avsd-plot --output_dir=run --figure=gates --plot_to_file=figure4.pdf
t2t-avsd-plot --output_dir=run --figure=curves --compare=other_run --plot_to_file=curves.svg
"""

import sys
from typing import TYPE_CHECKING

from t2t_avsd.bin.command import Command, required
from t2t_avsd.bin.run_flags import RunFlags
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.outputs import claim

if TYPE_CHECKING:
    from matplotlib.figure import Figure

command = Command(__doc__, answers=True)
RUN = RunFlags(command)
FIGURE = command.string("figure", "attention", "attention (3), gates (4), evidence or curves.")
TO_FILE = command.path("plot_to_file", "Where to draw it: a .png, .svg or .pdf.")
OVERWRITE = command.overwrite()
VIDEO_ID = command.string("video_id", None, "attention: a video of the dataset.")
VIDEO = command.path("video", "attention: a clip or .npy; with --video_id, its clip.")
TURN = command.integer("turn", None, "attention: a turn of that video's dialogue, from 1.", 1)
QUESTION = command.string("question", None, "attention: a question of your own.")
WEIGHTS_DIR = command.path("weights_dir", "attention: weights for --video's extractor.")
SPLIT = command.string("split", "validation", "gates, evidence: where the questions come from.")
TOPICS_FILE = command.path("topics_file", 'gates: JSON, as {"TOPIC": ["keyword", ...]}.')
PER_TOPIC = command.integer("questions_per_topic", 4, "gates: how many to show.", 1)
COMPARE = command.paths("compare", "curves: another folder.")
X_AXIS = command.string("x_axis", "step", "curves: step, turns or seconds.")


def main() -> None:
    from t2t_avsd.plotting import canvas

    figures = {
        "attention": (_attention, [VIDEO_ID, VIDEO, TURN, QUESTION, WEIGHTS_DIR]),
        "gates": (_gates, [SPLIT, TOPICS_FILE, PER_TOPIC]),
        "evidence": (_evidence, [SPLIT]),
        "curves": (_curves, [COMPARE, X_AXIS]),
    }
    if FIGURE.value not in figures:
        raise unknown_name("figure", FIGURE.value, figures)
    draw, own = figures[FIGURE.value]
    for name, (_, others) in figures.items():
        for stray in {flag.name for flag in others if flag.present} - {flag.name for flag in own}:
            raise UserError(f"--{stray} goes with --figure={name}.")
    destination = required(TO_FILE)
    ending = canvas.file_format(destination)
    inputs = [*RUN.inputs(), *filter(None, [VIDEO.value, TOPICS_FILE.value])]
    output = claim(destination, "t2t-avsd-plot", inputs=inputs, overwrite=OVERWRITE.value)
    output.write(canvas.rendered(draw(), ending))
    print(f"Wrote {destination}.", file=sys.stderr)


def _attention() -> Figure:
    from t2t_avsd.asking.trained import TrainedAssistant
    from t2t_avsd.plotting import subject
    from t2t_avsd.plotting.attention import attention_figure
    from t2t_avsd.plotting.inspection import inspect

    is_own_video = VIDEO.value and not VIDEO_ID.value
    if is_own_video and QUESTION.value is None:
        raise UserError("--video needs a --question, or the --video_id that it is the clip of.")
    if TURN.value and QUESTION.value is not None:
        raise UserError("Give either --turn or --question.")
    trained = RUN.open()
    answerer = RUN.answerer(trained)
    if VIDEO.value and is_own_video:
        assistant = TrainedAssistant.from_run(trained, answerer, WEIGHTS_DIR.value)
        example, strip = subject.from_file(assistant, VIDEO.value)
    else:
        streams = [stream.name for stream in trained.description.streams]
        dataset, clip = RUN.dataset(trained), VIDEO.value
        example, strip = subject.from_dataset(dataset, streams, VIDEO_ID.value, clip)
    [seen] = inspect(answerer, [subject.asking(example, QUESTION.value, TURN.value)])
    print(f"Video {example.dialogue.video_id}.", file=sys.stderr)
    return attention_figure(seen, strip)


def _gates() -> Figure:
    from t2t_avsd.plotting.gates import gates_figure, inspect_topics
    from t2t_avsd.plotting.topics import EVERYDAY_TOPICS, read_topics

    topics = read_topics(TOPICS_FILE.value) if TOPICS_FILE.value else EVERYDAY_TOPICS
    trained = RUN.open()
    answerer, dataset = RUN.answerer(trained), RUN.dataset(trained)
    by_topic = inspect_topics(answerer, dataset, SPLIT.value, topics, PER_TOPIC.value)
    if empty := [topic for topic in topics if topic not in by_topic]:
        print(f"Left out, with no question of their own: {', '.join(empty)}.", file=sys.stderr)
    return gates_figure(by_topic)


def _evidence() -> Figure:
    from t2t_avsd.plotting.evidence import evidence_figure, measure_shares
    from t2t_avsd.plotting.inspection import inspect

    trained = RUN.open()
    dataset, streams = RUN.dataset(trained), [s.name for s in trained.description.streams]
    dialogues = enumerate(dataset.dialogues(SPLIT.value))
    timed = [n for n, d in dialogues if any(t.evidence and t.is_target for t in d.turns)]
    examples = dataset.read(SPLIT.value, streams, timed)
    shares = measure_shares(inspect(RUN.answerer(trained), examples))
    print(f"Attention inside the true segments of {shares.turns:,} questions: {shares.overall}")
    for word, share in shares.by_word.items():
        print(f"  {word}: {share}")
    return evidence_figure(shares)


def _curves() -> Figure:
    from t2t_avsd.plotting.curves import curves_figure, read_histories

    folders = [RUN.folder(), *filter(None, COMPARE.value)]
    return curves_figure(read_histories(folders), X_AXIS.value)


def run() -> None:
    command.run(main)
