"""The paper's idea on pretrained networks: a question chooses the few frames that get read."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Assistant, Progress, Query, VideoSource
from t2t_avsd.data.dialogue import Span, Stream
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import ExportDescription
from t2t_avsd.extractors.index import Index
from t2t_avsd.hparams.question_guided_vlm import QuestionGuidedVLMHParams
from t2t_avsd.modeling.hardware import has_fast_bfloat16, memory_advice
from t2t_avsd.models.vlm.footage import Footage, open_footage
from t2t_avsd.models.vlm.guide import Focus, Guide
from t2t_avsd.models.vlm.prompt import Exchange, Prompter, Shot, Token
from t2t_avsd.models.vlm.reader import Draft, Reader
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
_DEAF = "The model cannot hear, so what it says about sound or speech is a guess."
_REMEMBERED_PICTURES = 128  # As the reader's tokens: 250 kB each.


@dataclass(frozen=True, kw_only=True)
class GuidedAnswer(Answer):
    question: str
    spans: list[Span]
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


@registry.register_pretrained(NAME)
class QuestionGuidedVLM(Assistant):
    """SigLIP finds the moments that a question is about, and SmolVLM2 answers from them.

    A prompt depends on the video and the conversation alone. So nothing here is a conversation's
    state, and every cache can be lost without changing an answer.
    """

    reads_pictures = True

    def __init__(
        self, reader: str, hparams: str, decode_hparams: str, weights_dir: Path | None
    ) -> None:
        self.hparams = QuestionGuidedVLMHParams().override(hparams)
        self.search = _default_search().override(decode_hparams)
        if self.search.return_beams:
            raise UserError(f"{NAME} gives the best answer alone: leave out return_beams.")
        precision = self.search.precision
        with memory_advice("Try a smaller reader, or --worker_gpu=0."):
            self.reader = Reader(ModelFiles.among(reader, weights_dir), precision, self.search)
            self.index = Index(self.hparams.guide, weights_dir, precision)
            self.text_encoder = TextEncoder(
                ModelFiles.among(self.hparams.guide, weights_dir), precision
            )
        self.guide = Guide(self.text_encoder.encode, self.text_encoder.scale, self.hparams)
        self.prompter = Prompter(self.reader.tokenizer, self.reader.picture_encoder.tokens)

        stream = Stream("index", self.index.width, self.index.rate, f"index:{self.hparams.guide}")
        self.description = ExportDescription("", NAME, [stream], False, self.search.as_dict())
        self.identity = repr([reader, weights_dir, self.hparams, self.search])
        self._seen: OrderedDict[Shot, np.ndarray] = OrderedDict()
        self._one_at_a_time = threading.Lock()  # One answer keeps every core busy.

    def read(
        self, video: VideoSource, progress: Progress | None = None, limits: Limits | None = None
    ) -> Footage:
        return open_footage(video, self.index, progress, limits or DEFAULT_LIMITS)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        answers: list[Answer] = []
        for query in queries:
            with self._one_at_a_time:
                *_, answer = self._drafts(query)
            answers.append(answer)
        return answers

    def write(self, query: Query) -> Generator[str, None, Answer]:
        drafts, said = self._drafts(query), ""
        while True:
            with self._one_at_a_time:  # Held for a step, since the caller may never come back.
                latest = next(drafts, None)
            if latest is None:
                break
            answer = latest
            # A beam may yet be overtaken, and a token may hold only part of a character.
            sure = answer.text.rstrip("\ufffd").rstrip() if self.search.beam_size == 1 else ""
            if piece := sure[len(said) :]:
                yield piece
                said = sure
        if rest := answer.text[len(said) :]:
            yield rest
        return answer

    def warm_up(self) -> None:
        self.index.extract([np.zeros((*self.index.picture_size, 3), np.uint8)])
        self.text_encoder.encode("")
        self.reader.see(np.zeros((*self.reader.picture_size, 3), np.uint8))
        next(self.reader.write(self.prompter([Exchange([], "?")], 0), lambda shots: []))

    def _drafts(self, query: Query) -> Generator[GuidedAnswer]:
        """The answer so far, after each of its tokens."""
        query.check()
        footage = query.video
        assert isinstance(footage, Footage)
        index = footage.index
        focuses = self.guide.follow(index, [*query.history, query.question])
        showing, prompt = self._fitted(query, footage, focuses)
        is_unheard = asks_about_sound(query.question)
        notes = [_DEAF] if is_unheard else []
        named = read_wording(query.question, index.seconds).span
        if named and named[0] > index.seconds:
            notes.append(
                f"The video lasts only {index.seconds:,.0f} s, so the model looked at its end."
            )
        if showing.dropped:
            notes.append(f"To make room, the model let go of its {showing.dropped} oldest frames.")
        in_view = showing.in_view(index.seconds <= self.hparams.short_seconds)

        def answer(draft: Draft) -> GuidedAnswer:
            limit = f"The answer was stopped at max_length={self.search.max_length} tokens."
            return GuidedAnswer(
                draft.text,
                draft.score,
                frame_times=tuple(map(index.time, in_view)),
                notes=(*notes, limit) if draft.is_cut else tuple(notes),
                question=query.question,
                spans=[index.span(rows) for rows in focuses[-1].evidence],
                attend=lambda: self.guide.attention(index, query.question, focuses[-1]),
            )

        look = functools.partial(self._look, footage)
        with memory_advice("Lower held_frames in --hparams, or beam_size in --decode_hparams."):
            # Of what it cannot hear, "the video does not say" is the honest answer.
            drafts = self.reader.write(prompt, look, asks_who(query.question), is_unheard)
            yield from map(answer, drafts)

    def _fitted(
        self, query: Query, footage: Footage, focuses: Sequence[Focus]
    ) -> tuple[Showing, list[Token]]:
        """The prompt, less as many of its oldest pictures as the reader has no room for."""
        index, room = footage.index, self.reader.language_model.positions - self.search.max_length
        said = [*query.history, query.question, None]
        showing = plan_showing(index, focuses, self.hparams)
        if asks_how_many(query.question):  # Given several pictures, it counts one person as two.
            showing = showing.with_only(focuses[-1].rows[0])
        while True:
            exchanges = [
                Exchange(
                    [Shot(footage.key, index.time(row)) for row in rows],
                    f"{question}\n{query.instruction}".strip(),
                    answer,
                )
                for rows, question, answer in zip(showing.rows, said[::2], said[1::2], strict=True)
            ]
            prompt = self.prompter(exchanges, index.seconds)
            if len(prompt) <= room:
                return showing, prompt
            if sum(map(bool, showing.rows)) <= 1:
                raise UserError(
                    f"The conversation has outgrown the reader: it has {len(prompt):,} tokens, "
                    f"and there is room for {room:,}. Start a new one."
                )
            showing = showing.without_oldest()

    def _look(self, footage: Footage, shots: Sequence[Shot]) -> list[np.ndarray]:
        """The summary (Eq. 49): each picture as the reader's tokens, [tokens, width]."""
        if new := [shot for shot in shots if shot not in self._seen]:
            pictures = footage.pictures_at([shot.second for shot in new], self.reader.picture_size)
            self._seen.update(zip(new, map(self.reader.see, pictures), strict=True))
        for shot in shots:
            self._seen.move_to_end(shot)
        while len(self._seen) > _REMEMBERED_PICTURES:
            self._seen.popitem(last=False)
        return [self._seen[shot] for shot in shots]


def _default_search() -> DecodeHParams:
    is_fast = has_fast_bfloat16(on_gpu=bool(tf.config.get_visible_devices("GPU")))
    return DecodeHParams(
        beam_size=1, max_length=_MAX_LENGTH, precision="bfloat16" if is_fast else "float32"
    )
