"""The paper's idea on pretrained networks: a question chooses the few frames that get read."""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.asking.answer import Answer, Likelihood, Usage
from t2t_avsd.asking.assistant import Assistant, Progress, Query, VideoSource
from t2t_avsd.asking.remote import Remote
from t2t_avsd.data.dialogue import Span, Stream
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import ExportDescription
from t2t_avsd.extractors.index import Index
from t2t_avsd.hparams.question_guided_vlm import QuestionGuidedVLMHParams
from t2t_avsd.modeling.hardware import has_fast_bfloat16, memory_advice
from t2t_avsd.models.vlm.footage import Footage, open_footage
from t2t_avsd.models.vlm.guide import Focus, Guide
from t2t_avsd.models.vlm.local_reader import LocalReader
from t2t_avsd.models.vlm.prompt import Exchange, Shot
from t2t_avsd.models.vlm.reader import Reader
from t2t_avsd.models.vlm.script import (
    Draft,
    NoRoomError,
    Script,
    ScriptReader,
    TooManyPicturesError,
)
from t2t_avsd.models.vlm.showing import Showing, plan_showing
from t2t_avsd.models.vlm.text_encoder import TextEncoder
from t2t_avsd.models.vlm.wording import (
    asks_about_sound,
    asks_how_many,
    asks_who,
    read_wording,
    words_in,
)
from t2t_avsd.pretrained.hub import ModelFiles
from t2t_avsd.text.vocabulary import EOS
from t2t_avsd.video.limits import DEFAULT_LIMITS, Limits

NAME = "question_guided_vlm"
_MAX_LENGTH = 128  # Tokens in an answer, by default.
_REMOTE_ANSWERS = 8  # At once. Their steps wait for the other server, and take no core.
_DEAF = "The model cannot hear, so what it says about sound or speech is a guess."


@dataclass(frozen=True, kw_only=True)
class GuidedAnswer(Answer):
    question: str
    spans: list[Span]
    draft: Draft = field(repr=False, compare=False)
    attend: Callable[[], npt.NDArray[np.float32]] = field(repr=False, compare=False)

    @property
    def question_tokens(self) -> list[str]:
        return [*words_in(self.question), EOS]

    @functools.cached_property
    def frame_attention(self) -> npt.NDArray[np.float32]:
        """Worked out when it is wanted, since each word costs a pass of the text tower."""
        return self.attend()

    @property
    def evidence(self) -> list[Span]:
        return self.spans

    @property
    def usage(self) -> Usage | None:
        return self.draft.usage


@registry.register_pretrained(NAME)
class QuestionGuidedVLM(Assistant):
    """SigLIP finds the moments that a question is about, and a reader answers from them.

    A prompt depends on the video and the conversation alone. So nothing here is a conversation's
    state, and every cache can be lost without changing an answer.
    """

    reads_pictures = True
    reader: ScriptReader

    def __init__(
        self, reader: str | Remote, hparams: str, decode_hparams: str, weights_dir: Path | None
    ) -> None:
        """`reader` is a SmolVLM2's name on Hugging Face, or a model on another server."""
        self.hparams = QuestionGuidedVLMHParams().override(hparams)
        self.search = _default_search().override(decode_hparams)
        if self.search.return_beams:
            raise UserError(f"{NAME} gives the best answer alone: leave out return_beams.")
        precision = self.search.precision
        with memory_advice("Try a smaller reader, or --worker_gpu=0."):
            if isinstance(reader, Remote):
                from t2t_avsd.models.vlm.remote_reader import RemoteReader  # It is slow to import.

                self.reader, self.steps_at_once = RemoteReader(reader, self.search), _REMOTE_ANSWERS
                self.about = f"Frames and questions are sent to {reader.model}, on another server."
            else:
                files = ModelFiles.among(reader, weights_dir)
                self.reader = LocalReader(Reader(files, precision, self.search))
                self.gives_likelihoods = True
                self.about = (
                    f"{reader.partition('/')[2]} was trained on everyday videos and photos."
                )
            self.about += " It sees a few frames, and cannot hear."
            self.index = Index(self.hparams.guide, weights_dir, precision)
            self.text_encoder = TextEncoder(
                ModelFiles.among(self.hparams.guide, weights_dir), precision
            )
        self.guide = Guide(self.text_encoder.encode, self.text_encoder.scale, self.hparams)

        stream = Stream("index", self.index.width, self.index.rate, f"index:{self.hparams.guide}")
        self.description = ExportDescription("", NAME, [stream], False, self.search.as_dict())
        source = (reader.url, reader.model) if isinstance(reader, Remote) else reader
        self.identity = repr([source, weights_dir, self.hparams, self.search])

    def read(
        self, video: VideoSource, progress: Progress | None = None, limits: Limits | None = None
    ) -> Footage:
        return open_footage(video, self.index, progress, limits or DEFAULT_LIMITS)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        return [list(self._drafts(query))[-1] for query in queries]

    def write(self, query: Query) -> Generator[str, None, Answer]:
        said = ""
        with contextlib.closing(self._drafts(query)) as drafts:
            for answer in drafts:
                sure = query.writing.sure_part(answer.text) if answer.draft.is_sure else ""
                piece = sure[len(said) :]
                said += piece
                yield piece
        yield answer.text[len(said) :]
        return answer

    def likelihoods(
        self, queries: Sequence[Query], answers: Sequence[Sequence[str]]
    ) -> list[list[Likelihood]]:
        if not isinstance(reader := self.reader, LocalReader):
            return super().likelihoods(queries, answers)
        return [
            self.fitted(query, functools.partial(reader.weigh, answers=own))[-1]
            for query, own in zip(queries, answers, strict=True)
        ]

    def limit_cache(self, size: int) -> None:
        self.reader.limit_cache(size)

    def warm_up(self) -> None:
        self.index.extract([np.zeros((*self.index.picture_size, 3), np.uint8)])
        self.text_encoder.encode("")
        self.reader.warm_up()

    def fitted[Result](
        self, query: Query, attempt: Callable[[Script], Result]
    ) -> tuple[Focus, Showing, Result]:
        """Gives `attempt` the query's script, less as many old pictures as it has no room for."""
        query.check()
        footage = query.video
        assert isinstance(footage, Footage)
        focuses = self.guide.follow(footage.index, [*query.history, query.question])
        showing = plan_showing(footage.index, focuses, self.hparams)
        if asks_how_many(query.question):  # Given several pictures, it counts one person as two.
            showing = showing.with_only(focuses[-1].rows[0])
        while True:
            try:
                return focuses[-1], showing, attempt(_script(query, footage, showing))
            except TooManyPicturesError as error:
                is_short = footage.index.seconds <= self.hparams.short_seconds
                showing = showing.with_at_most(error.most, focuses[-1], is_short)
            except NoRoomError as error:
                if sum(map(bool, showing.rows)) <= 1:
                    raise UserError(
                        f"The conversation has outgrown the reader: {error} Start a new one."
                    ) from None
                showing = showing.without_oldest()

    def _drafts(self, query: Query) -> Generator[GuidedAnswer]:
        """The answer so far, after each step of the reader's work."""
        focus, showing, drafts = self.fitted(query, self.reader.write)
        assert isinstance(query.video, Footage)
        index = query.video.index
        notes = [_DEAF] if asks_about_sound(query.question) else []
        named = read_wording(query.question, index.seconds).span
        if named and named[0] > index.seconds:
            notes.append(
                f"The video lasts only {index.seconds:,.0f} s, so the model looked at its end."
            )
        if showing.dropped:
            notes.append(f"To make room, the model let go of its {showing.dropped} oldest frames.")
        if showing.limit:
            notes.append(f"The reader's limit on pictures is {showing.limit}, so it saw fewer.")
        in_view = showing.in_view(index.seconds <= self.hparams.short_seconds)

        limit = f"The answer was stopped at max_length={self.search.max_length} tokens."

        with contextlib.closing(drafts):
            for draft in drafts:
                text = query.writing.before_stop(draft.text)
                is_cut = draft.is_cut and text == draft.text
                yield GuidedAnswer(
                    text,
                    draft.score,
                    frame_times=tuple(map(index.time, in_view)),
                    notes=(*notes, *[limit] * (is_cut and not query.writing.max_tokens)),
                    is_cut=is_cut,
                    question=query.question,
                    spans=[index.span(rows) for rows in focus.evidence],
                    draft=draft,
                    attend=lambda: self.guide.attention(index, query.question, focus),
                )
                if text != draft.text and draft.is_sure:
                    return


def _script(query: Query, footage: Footage, showing: Showing) -> Script:
    said = [*query.history, query.question, None]
    exchanges = [
        Exchange(
            [Shot(footage.key, footage.index.time(row)) for row in rows],
            f"{question}\n{query.instruction}".strip(),
            answer,
        )
        for rows, question, answer in zip(showing.rows, said[::2], said[1::2], strict=True)
    ]
    # Of what it cannot hear, "the video does not say" is the honest answer.
    habits = asks_who(query.question), asks_about_sound(query.question)
    return Script(footage, exchanges, query.system, query.writing, *habits)


def _default_search() -> DecodeHParams:
    is_fast = has_fast_bfloat16(on_gpu=bool(tf.config.get_visible_devices("GPU")))
    return DecodeHParams(
        beam_size=1, max_length=_MAX_LENGTH, precision="bfloat16" if is_fast else "float32"
    )
