"""Ask about a video, turn after turn, with a run or an export.

assistant = t2t_avsd.load("run")
chat = assistant.open("clip.mp4")
print(chat.ask("What's he doing?"))
"""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd import extractors
from t2t_avsd.data.batching import pad_texts
from t2t_avsd.data.dialogue import Frames, Span, Stream
from t2t_avsd.data.feature_files import checked_frames, load_stream_file
from t2t_avsd.data.limits import MAX_DIALOGUE_WORDS, MAX_TURNS, MAX_WORDS, word_count
from t2t_avsd.decoding.evidence import evidence_spans
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import ExportDescription, suffixes
from t2t_avsd.modeling import refusals
from t2t_avsd.text.tokenizer import detokenize, tokenize

if TYPE_CHECKING:
    from t2t_avsd.decoding.answerer import Answerer
    from t2t_avsd.runs.run import Run

Tensors = dict[str, tf.Tensor]
VideoSource = str | os.PathLike[str] | npt.NDArray[np.number]


@dataclass(frozen=True)
class Answer:
    tokens: str  # As the corpus has text: "no , he doesn 't ."
    score: float
    question_tokens: list[str]  # The last one is <eos>.
    frame_attention: npt.NDArray[np.float32]  # [question tokens, frames]
    rate: float | None = None  # Frames a second, where known.

    @property
    def evidence(self) -> list[Span] | None:
        """The times that it rests on, each a start and an end in seconds. None with no rate."""
        return evidence_spans(self.frame_attention, self.rate) if self.rate else None

    @property
    def text(self) -> str:
        """As a person would write it: "No, he doesn't."."""
        return detokenize(self.tokens)

    def __str__(self) -> str:
        return self.text


class Query(NamedTuple):
    video: Tensors  # From `Assistant.encode`.
    question: str
    history: Sequence[str] = ()  # Question, answer, question, answer...
    caption: str = ""

    def check(self) -> None:
        if len(self.history) % 2 or len(self.history) >= 2 * MAX_TURNS:
            raise UserError(f"A history is up to {MAX_TURNS - 1} questions, each with its answer.")
        for text in (self.question, self.caption, *self.history):
            if not text.isascii() and text.encode(errors="ignore").decode() != text:
                raise UserError(f"{text[:40]!r} is not valid Unicode. Was it read as UTF-8?")
            if word_count(text, MAX_WORDS) > MAX_WORDS:
                raise UserError(f"{text[:40]!r}... has over {MAX_WORDS} words, which is the limit.")
        if word_count(" ".join(self.history), MAX_DIALOGUE_WORDS) > MAX_DIALOGUE_WORDS:
            raise UserError(f"The history is over the limit of {MAX_DIALOGUE_WORDS:,} words.")
        if not tokenize(self.question):
            raise UserError("The question is empty.")


class Assistant:
    """A trained model, behind an export's signatures whether it came from a run or an export."""

    def __init__(
        self,
        description: ExportDescription,
        signatures: Mapping[str, Callable[[Tensors], Tensors]],
        weights_dir: Path | None = None,
    ) -> None:
        self.description, self.signatures = description, signatures
        self.extractor = functools.cache(lambda name: extractors.create(name, weights_dir))

    @classmethod
    def from_run(
        cls, run: "Run", answerer: "Answerer", weights_dir: Path | None = None
    ) -> "Assistant":
        from t2t_avsd.export.exporter import describe  # An export needs neither of these.
        from t2t_avsd.export.signatures import Signatures

        functions = Signatures(answerer).functions
        halves = {
            name: functions[name].get_concrete_function() for name in ("encode_video", "answer")
        }
        return cls(describe(run, answerer), halves, weights_dir)

    @classmethod
    def from_export(cls, folder: Path, weights_dir: Path | None = None) -> "Assistant":
        description = ExportDescription.read(folder)
        try:
            loaded = tf.saved_model.load(str(folder))
        except (OSError, ValueError, tf.errors.OpError) as error:
            raise UserError(f"The export in {folder} is damaged: {error}") from None
        signatures = {
            name: lambda inputs, name=name: loaded.signatures[name](**inputs)
            for name in loaded.signatures
        }
        return cls(description, signatures, weights_dir)

    def open(
        self,
        video: VideoSource | Mapping[str, VideoSource],
        history: Iterable[tuple[str, str]] = (),
        caption: str = "",
    ) -> "Chat":
        """Starts a chat about a clip, a `.npy` file of its features or a [frames, width] array.

        A model that reads several streams takes a clip, or one of those for each stream's name.
        """
        pairs = list(history)
        if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
            raise UserError("The history must be a list of (question, answer) pairs.")
        said = [utterance for pair in pairs for utterance in pair]
        return Chat(self, self.encode(self.features(video)), said, caption)

    def features(
        self,
        video: VideoSource | Mapping[str, VideoSource],
        progress: Callable[[float], None] | None = None,
    ) -> dict[str, Frames]:
        """Each stream's checked features. A clip goes through the model's own extractors."""
        streams = self.description.streams
        if len(streams) > 1 and not isinstance(video, Mapping) and not _is_clip(video):
            names = ", ".join(stream.name for stream in streams)
            raise UserError(f"The model reads {names}: give a clip, or features for each by name.")
        sources = video if isinstance(video, Mapping) else {s.name: video for s in streams}
        if missing := [stream.name for stream in streams if stream.name not in sources]:
            raise UserError(f"The model also reads {', '.join(missing)}.")
        return {s.name: self._stream_features(s, sources[s.name], progress) for s in streams}

    def encode(self, features: Mapping[str, Frames]) -> Tensors:
        """The work on one video that all its questions share."""
        inputs = {}
        for name, suffix in suffixes(self.description.streams).items():
            inputs[f"frames{suffix}"] = tf.constant(features[name][None])
            inputs[f"frame_count{suffix}"] = tf.constant([len(features[name])])
        return self.signatures["encode_video"](inputs)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Answers questions, about any videos, in one batch."""
        if not queries:
            return []
        for query in queries:
            query.check()
        inputs = {name: _stack([q.video[name] for q in queries]) for name in queries[0].video}
        inputs["question"] = tf.constant([query.question for query in queries])
        inputs["history"] = pad_texts([query.history for query in queries])
        if self.description.reads_caption:
            inputs["caption"] = tf.constant([query.caption for query in queries])
        with refusals.reported():
            outputs = {name: t.numpy() for name, t in self.signatures["answer"](inputs).items()}

        answers, rate = [], self.description.streams[0].rate
        for row, frames in enumerate(inputs["frame_count"].numpy()):
            tokens = [token.decode() for token in outputs["question_tokens"][row] if token]
            attention = outputs["frame_attention"][row, : len(tokens), :frames]
            text, score = outputs["answer"][row].decode(), float(outputs["score"][row])
            answers.append(Answer(text, score, tokens, attention, rate))
        return answers

    def _stream_features(
        self, stream: Stream, source: VideoSource, progress: Callable[[float], None] | None
    ) -> Frames:
        optional = stream != self.description.streams[0]
        if isinstance(source, np.ndarray):
            return checked_frames(source, f"The {stream.name} array", stream.width, optional)
        path = Path(source)
        if not _is_clip(path):
            return load_stream_file(path, stream, optional)
        if stream.extractor is None:
            how = (
                "the dataset's --extractors" if optional else "--extractor, as you export or decode"
            )
            raise UserError(
                f"Nothing says which extractor made this model's {stream.name} features, so it "
                f"takes features and not clips. Name it with {how}."
            )
        from t2t_avsd.video.extraction import extract_features

        extractor = self.extractor(stream.extractor)
        try:
            return extract_features(path, extractor, progress)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None


@dataclass
class Chat:
    """A conversation about one video. Its history holds the model's own answers."""

    assistant: Assistant
    video: Tensors
    history: list[str] = field(default_factory=list)
    caption: str = ""

    def ask(self, question: str) -> Answer:
        [answer] = self.assistant.answer([Query(self.video, question, self.history, self.caption)])
        self.history += [question, answer.tokens]
        return answer


def _is_clip(source: VideoSource) -> bool:
    return not isinstance(source, np.ndarray) and Path(source).suffix.lower() != ".npy"


def _stack(rows: Sequence[tf.Tensor]) -> tf.Tensor:
    """Joins batches of one, padding [1, time, depth] to the longest time."""
    if len(rows) == 1:
        return rows[0]
    if rows[0].shape.rank == 1:
        return tf.concat(rows, 0)
    longest = max(row.shape[1] for row in rows)
    return tf.concat(
        [tf.pad(row, [[0, 0], [0, longest - row.shape[1]], [0, 0]]) for row in rows], 0
    )
