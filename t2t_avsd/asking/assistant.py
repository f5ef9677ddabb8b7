"""The interface that everything asks through: the chat, question files and the server.

assistant = t2t_avsd.load()
chat = assistant.open("clip.mp4")
print(chat.ask("What's he doing?"))
"""

import abc
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from t2t_avsd.asking.answer import Answer, Choice, Likelihood, not_known, ranking_of
from t2t_avsd.asking.history import flat_history
from t2t_avsd.asking.writing import Writing
from t2t_avsd.data.limits import MAX_DIALOGUE_WORDS, MAX_TURNS, MAX_WORDS, word_count
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import ExportDescription
from t2t_avsd.paths import user_path
from t2t_avsd.text.tokenizer import tokenize, words_of

if TYPE_CHECKING:
    from t2t_avsd.video.decoding import Limits


NO_LIKELIHOODS = (
    "This model gives no likelihoods, so it cannot weigh an answer or choose among candidates. "
    "A run does, and so does a pretrained model on this machine."
)


class NamedVideo(NamedTuple):
    """A video whose features may have been saved under its name."""

    name: str
    clip: Path | None
    features_dir: Path | None = None
    may_lack: tuple[str, ...] = ()  # Streams that other videos of its file are known to have.


StreamSource = str | os.PathLike[str] | npt.NDArray[np.number]
VideoSource = StreamSource | Mapping[str, StreamSource] | NamedVideo
Progress = Callable[[float], None]  # Is told of values that rise from 0 to 1.


@dataclass(frozen=True, eq=False)
class Video:
    """The work on a video that all its questions share. Each assistant adds what it keeps."""

    rows: int  # Of its features, which an answer's attention runs over.
    size: int  # Bytes of memory.


class Query(NamedTuple):
    video: Video
    question: str
    history: Sequence[str] = ()  # Question, answer, question, answer...
    caption: str = ""
    instruction: str = ""  # Joins every question.
    system: str = ""  # Opens the conversation. A model with no place for it joins it as well.
    writing: Writing = Writing()

    def check(self) -> None:
        if len(self.history) % 2 or len(self.history) >= 2 * MAX_TURNS:
            raise UserError(f"A history is up to {MAX_TURNS - 1} questions, each with its answer.")
        check_question(self.question)
        for text in (self.caption, self.instruction, self.system, *self.history):
            check_text(text)
        if word_count(" ".join(self.history), MAX_DIALOGUE_WORDS) > MAX_DIALOGUE_WORDS:
            raise UserError(f"The history is over the limit of {MAX_DIALOGUE_WORDS:,} words.")


def check_question(question: str) -> None:
    check_text(question)
    if not tokenize(question):
        raise UserError("The question is empty.")


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise UserError(f"A question, a caption or an instruction must be text, not {text!r:.40}.")
    if not text.isascii() and text.encode(errors="ignore").decode() != text:
        raise UserError(f"{text[:40]!r} is not valid Unicode. Was it read as UTF-8?")
    if word_count(text, MAX_WORDS) > MAX_WORDS:
        raise UserError(f"{text[:40]!r}... has over {MAX_WORDS} words, which is the limit.")


class Assistant(abc.ABC):
    """Answers questions about videos. Several threads may use one at once."""

    description: ExportDescription
    identity: str  # Differs between two assistants that could answer differently.
    batch_size = 1  # The most questions that it gains by answering together.
    steps_at_once = 1  # The most calls into `write` that gain by running side by side.
    about = ""  # Sentences that tell a user what it knows, where its problem does not.
    gives_likelihoods = False
    reads_pictures = False  # If so, it needs the clip itself for as long as it is asked about it.

    @property
    def attends_to_frames(self) -> bool:
        return True

    def open(
        self,
        video: VideoSource,
        history: Iterable[Any] = (),
        caption: str = "",
        *,
        instruction: str = "",
        features_dir: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> Chat:
        """Starts a chat about a clip, or about its features if the model reads only those."""
        said = flat_history(history)
        if features_dir:
            clip = user_path(video)
            video = NamedVideo(clip.stem, clip, user_path(features_dir))
        return Chat(self, self.read(video, progress), said, caption, instruction)

    @abc.abstractmethod
    def read(
        self, video: VideoSource, progress: Progress | None = None, limits: Limits | None = None
    ) -> Video:
        """An exception that `progress` raises stops the work."""

    @abc.abstractmethod
    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Answers questions about any of its videos. It keeps no conversation."""

    def write(self, query: Query) -> Generator[str, None, Answer]:
        """The text that each step of the work adds, which may be none, and then the answer."""
        [answer] = self.answer([query])
        yield answer.text
        return answer

    def likelihoods(
        self, queries: Sequence[Query], answers: Sequence[Sequence[str]]
    ) -> list[list[Likelihood]]:
        """For each query, how likely each of its `answers` is."""
        raise UserError(NO_LIKELIHOODS)

    def choose(self, queries: Sequence[Query], candidates: Sequence[Sequence[str]]) -> list[Choice]:
        """Answers each query with the likeliest of its candidates."""
        weighed = self.likelihoods(queries, candidates)
        # An answer's evidence rests on its question, so one token of it is enough.
        begun = self.answer([query._replace(writing=Writing(max_tokens=1)) for query in queries])
        choices = []
        for answer, texts, own in zip(begun, candidates, weighed, strict=True):
            best, *_ = ranking = ranking_of(texts, own)
            chosen = replace(answer, tokens=texts[best], score=-own[best].loss, is_cut=False)
            choices.append(Choice(chosen, ranking, own))
        return choices

    def prepare_for_clips(self) -> None:
        """Loads whatever reads clips now, or says why none can be read."""
        return

    def warm_up(self) -> None:
        """TensorFlow optimises a graph at its first call, which no client should wait for."""
        return

    def limit_cache(self, size: int) -> None:
        """Sets the bytes that it may keep of conversations, to make their next turns fast."""
        return

    def check_evidence(self) -> None:
        """Refuses if the model has none to give."""
        return

    def unknown_words(self, text: str) -> tuple[str, ...]:
        """A model that spells words from their pieces has none."""
        return ()

    def check_understood(self, query: Query) -> None:
        """For a conversation, in which an answer to nothing would only mislead."""
        query.check()
        unknown = self.unknown_words(query.question)
        if unknown and set(unknown) == set(words_of(query.question)):
            raise UserError(f"{not_known(unknown)} Without them there is no question to answer.")


@dataclass
class Chat:
    """A conversation about one video. Its history holds the model's own answers."""

    assistant: Assistant
    video: Video
    history: list[str] = field(default_factory=list)
    caption: str = ""
    instruction: str = ""
    answers: list[Answer] = field(default_factory=list)

    def ask(self, question: str) -> Answer:
        [answer] = self.assistant.answer([self._query(question)])
        self._record(question, answer)
        return answer

    def stream(self, question: str) -> Iterator[str]:
        """The answer's text in pieces. After the last one, the answer is `answers[-1]`."""
        writing = self.assistant.write(self._query(question))

        def pieces() -> Iterator[str]:
            self._record(question, (yield from writing))

        return filter(None, pieces())

    def _query(self, question: str) -> Query:
        query = Query(self.video, question, tuple(self.history), self.caption, self.instruction)
        self.assistant.check_understood(query)
        return query

    def _record(self, question: str, answer: Answer) -> None:
        self.history += [question, answer.tokens]
        self.answers.append(answer)
