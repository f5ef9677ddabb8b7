"""A conversation in the terminal: reading a video, typing questions, and showing answers."""

import contextlib
import io
import json
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from t2t_avsd.errors import UserError

if TYPE_CHECKING:
    from t2t_avsd.asking.answer import Answer
    from t2t_avsd.asking.assistant import Chat, Progress


@contextlib.contextmanager
def reading_bar() -> Iterator[Progress]:
    """It appears at a terminal, once a video has taken a while."""
    from tqdm import tqdm

    layout = "Reading the video {percentage:3.0f}%|{bar}| {remaining} left"
    with tqdm(total=1.0, bar_format=layout, delay=2, leave=False, disable=None) as bar:
        yield lambda fraction: bar.update(fraction - bar.n)


def converse(respond: Callable[[str], None]) -> None:
    """Responds to each line that is typed or piped in."""
    at_terminal = sys.stdin.isatty()
    if isinstance(sys.stdin, io.TextIOWrapper):  # A question's own check then names the fault.
        sys.stdin.reconfigure(errors="surrogateescape")
    if at_terminal:
        with contextlib.suppress(ImportError):  # Windows edits lines by itself.
            import readline  # noqa: F401

        print("Ask about the video. Ctrl-D ends the chat.", file=sys.stderr)
    while True:
        try:
            question = input("> " if at_terminal and sys.stdout.isatty() else "")
        except EOFError:
            return
        try:
            if question.strip():
                respond(question)
        except UserError as error:
            if not at_terminal:
                raise
            print(f"Error: {error}", file=sys.stderr)  # The chat goes on.


def print_answer(chat: Chat, question: str, after: Callable[[Answer], str]) -> None:
    """On one line, which a terminal shows as it is written. `after` gives the line's end."""
    for piece in chat.stream(question):
        print(_on_one_line(piece), end="", flush=sys.stdout.isatty())
    print(after(chat.answers[-1]), flush=True)
    for warning in chat.answers[-1].warnings:
        print(f"Note: {warning}", file=sys.stderr)


def print_json(chat: Chat, question: str) -> None:
    answer = chat.ask(question)
    fields = {
        "question": question,
        "answer": answer.text,
        "evidence": answer.evidence,
        "frame_times": answer.frame_times,
        "score": answer.score,
        "unknown_words": answer.unknown_words,
        "notes": answer.notes,
    }
    print(json.dumps(fields), flush=True)


def clock_times(answer: Answer) -> str:
    """Its evidence as a player shows times: "  (3:12 to 3:18)"."""
    spans = (
        f"{_clock(int(start))} to {_clock(max(round(end), int(start) + 1))}"
        for start, end in answer.evidence or ()
    )
    return f"  ({listed})" if (listed := ", ".join(dict.fromkeys(spans))) else ""


def _clock(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"


def _on_one_line(text: str) -> str:
    """Nor does any other control character reach the terminal."""
    return "".join(each if each.isprintable() or each == "\u200d" else " " for each in text)
