"""The assistant of a run or an export. Both answer through an export's signatures."""

import functools
import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.asking.answer import Answer, Likelihood, Usage
from t2t_avsd.asking.assistant import Assistant, Progress, Query, Video, VideoSource
from t2t_avsd.asking.features import FeatureReader
from t2t_avsd.asking.writing import Writing
from t2t_avsd.data.batching import pad_texts
from t2t_avsd.data.dialogue import Frames, Span
from t2t_avsd.decoding.evidence import check_attends, evidence_spans, known_rate
from t2t_avsd.decoding.sampling import Sampling
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import ExportDescription, suffixes
from t2t_avsd.modeling import refusals
from t2t_avsd.text.tokenizer import detokenize, tokenize, words_outside
from t2t_avsd.text.vocabulary import closed_words

if TYPE_CHECKING:
    from t2t_avsd.decoding.answerer import Answerer
    from t2t_avsd.decoding.likelihoods import Weigher
    from t2t_avsd.runs.run import Run
    from t2t_avsd.video.decoding import Limits

Tensors = dict[str, tf.Tensor]


@dataclass(frozen=True, eq=False)
class EncodedVideo(Video):
    tensors: Tensors  # The outputs of `encode_video`, for a batch of one.
    features: Mapping[str, Frames]  # Kept only by a model that gives likelihoods.

    @classmethod
    def of(cls, tensors: Tensors, features: Mapping[str, Frames] | None = None) -> EncodedVideo:
        features = features or {}
        size = sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tensors.values())
        size += sum(frames.nbytes for frames in features.values())
        return cls(int(tensors["frame_count"].numpy()[0]), size, tensors, features)


@dataclass(frozen=True, kw_only=True)
class TrainedAnswer(Answer):
    asked: list[str]
    attention: npt.NDArray[np.float32] = field(repr=False)  # As the signature gives it.
    assistant: TrainedAssistant = field(repr=False)
    query: Query = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        return self.query.writing.before_stop(detokenize(self.tokens))

    @property
    def question_tokens(self) -> list[str]:
        return self.asked

    @property
    def frame_attention(self) -> npt.NDArray[np.float32] | None:
        return self.attention if self.assistant.attends_to_frames else None

    @property
    def evidence(self) -> list[Span] | None:
        attention, rate = self.frame_attention, self.assistant.description.streams[0].rate
        return evidence_spans(attention, rate) if rate and attention is not None else None

    @property
    def usage(self) -> Usage:
        """In words and punctuation marks."""
        caption = self.query.caption * self.assistant.description.reads_caption
        read = " ".join([caption, *_instructed(self.query)])
        return Usage(len(tokenize(read)), len(tokenize(self.text)))


class TrainedAssistant(Assistant):
    batch_size = 32

    def __init__(
        self,
        description: ExportDescription,
        signatures: Mapping[str, Callable[[Tensors], Tensors]],
        words: Collection[str] | None,
        weights: Sequence[tf.Variable],
        weights_dir: Path | None = None,
        export_dir: Path | None = None,
        draw: Callable[[Tensors, Sampling], Tensors] | None = None,
        weigher: Weigher | None = None,
    ) -> None:
        """`words` are all that the model knows, or None if it can spell any."""
        self.description, self.signatures, self.export_dir = description, signatures, export_dir
        self.features = FeatureReader(description.streams, weights_dir)
        self._words, self._weights, self._draw = words, weights, draw
        self._weigher, self.gives_likelihoods = weigher, weigher is not None

    @classmethod
    def from_run(
        cls, run: Run, answerer: Answerer, weights_dir: Path | None = None
    ) -> TrainedAssistant:
        from t2t_avsd.decoding.likelihoods import Weigher  # An export needs none of these.
        from t2t_avsd.export.exporter import describe
        from t2t_avsd.export.signatures import Signatures

        signatures = Signatures(answerer)
        halves = {
            name: signatures.functions[name].get_concrete_function()
            for name in ("encode_video", "answer")
        }
        words, weights = closed_words(run.vocabulary), answerer.model.weights
        return cls(
            describe(run, answerer),
            halves,
            words,
            weights,
            weights_dir,
            draw=signatures.draw,
            weigher=Weigher(answerer.model),
        )

    @classmethod
    def from_export(cls, folder: Path, weights_dir: Path | None = None) -> TrainedAssistant:
        description = ExportDescription.read(folder)
        try:
            loaded = tf.saved_model.load(str(folder))
        except (OSError, ValueError, tf.errors.OpError) as error:
            raise UserError(f"The export in {folder} is damaged: {error}") from None
        signatures = {
            name: lambda inputs, name=name: loaded.signatures[name](**inputs)
            for name in loaded.signatures
        }
        words = closed_words(loaded.vocabulary)
        return cls(description, signatures, words, loaded.weights, weights_dir, folder)

    @functools.cached_property
    def identity(self) -> str:  # type: ignore[override]
        digest = hashlib.sha256(repr(self.description).encode())
        for weight in self._weights:
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()

    @functools.cached_property
    def attends_to_frames(self) -> bool:
        """Every export has attention in its signature, so it is the model's class that says."""
        name = self.description.model
        return name not in registry.models.names() or registry.models[name].attends_to_frames

    def read(
        self, video: VideoSource, progress: Progress | None = None, limits: Limits | None = None
    ) -> EncodedVideo:
        return self.encode(self.features(video, progress, limits))

    def encode(self, features: Mapping[str, Frames]) -> EncodedVideo:
        inputs = {}
        for name, suffix in suffixes(self.description.streams).items():
            inputs[f"frames{suffix}"] = tf.constant(features[name][None])
            inputs[f"frame_count{suffix}"] = tf.constant([len(features[name])])
        kept = features if self._weigher else None
        return EncodedVideo.of(self.signatures["encode_video"](inputs), kept)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        if not queries:
            return []
        if queries[1:] and any(query.writing.temperature for query in queries):
            return [answer for query in queries for answer in self.answer([query])]
        videos = []
        for query in queries:
            query.check()
            assert isinstance(query.video, EncodedVideo)
            videos.append(query.video.tensors)
        inputs = {name: _stack([video[name] for video in videos]) for name in videos[0]}
        said = [_instructed(query) for query in queries]
        inputs["question"] = tf.constant([texts[-1] for texts in said])
        inputs["history"] = pad_texts([texts[:-1] for texts in said])
        if self.description.reads_caption:
            inputs["caption"] = tf.constant([query.caption for query in queries])
        with refusals.reported():
            outputs = {
                name: t.numpy() for name, t in self._search(inputs, queries[0].writing).items()
            }

        answers: list[Answer] = []
        for row, query in enumerate(queries):
            asked = [token.decode() for token in outputs["question_tokens"][row] if token]
            tokens, is_cut = self._shortened(outputs["answer"][row].decode(), query.writing)
            answer = TrainedAnswer(
                tokens,
                float(outputs["score"][row]),
                self.unknown_words(said[row][-1]),
                is_cut=is_cut,
                query=query,
                asked=asked,
                attention=outputs["frame_attention"][row, : len(asked), : query.video.rows],
                assistant=self,
            )
            answers.append(answer)
        return answers

    def _search(self, inputs: Tensors, writing: Writing) -> Tensors:
        if not writing.temperature:
            return self.signatures["answer"](inputs)
        if not self._draw:
            raise UserError(
                "An export's search was fixed as it was made, so it takes no temperature but 0. "
                "Its run does."
            )
        return self._draw(inputs, Sampling.of(writing.temperature, writing.seed))

    def _shortened(self, tokens: str, writing: Writing) -> tuple[str, bool]:
        """The first `max_tokens` of an answer, and whether a length ended it."""
        words = tokens.split(" ")
        kept = " ".join(words[: writing.max_tokens])
        is_cut = kept != tokens or len(words) >= self.description.decode_hparams["max_length"]
        if is_cut and writing.stop:
            text = detokenize(kept)
            is_cut = writing.before_stop(text) == text
        return kept, is_cut

    def likelihoods(
        self, queries: Sequence[Query], answers: Sequence[Sequence[str]]
    ) -> list[list[Likelihood]]:
        if not self._weigher:
            return super().likelihoods(queries, answers)
        from t2t_avsd.decoding.likelihoods import Said

        said = []
        for query, own in zip(queries, answers, strict=True):
            query.check()
            assert isinstance(query.video, EncodedVideo)
            *history, question = _instructed(query)
            said += [Said(query.video.features, query.caption, history, question, a) for a in own]
        found = starmap(Likelihood, self._weigher(said))
        return [list(islice(found, len(own))) for own in answers]

    def prepare_for_clips(self) -> None:
        for stream in self.description.streams:
            self.features.extractor(stream)

    def warm_up(self) -> None:
        streams = self.description.streams
        video = self.encode({s.name: np.zeros([1, s.width], np.float32) for s in streams})
        self.answer([Query(video, "?")])

    def check_evidence(self) -> None:
        check_attends(self.attends_to_frames)
        known_rate(self.description.streams[0])

    def unknown_words(self, text: str) -> tuple[str, ...]:
        return words_outside(self._words, text)


def _instructed(query: Query) -> list[str]:
    """The history and the question. The system message and instruction follow each question."""
    said = [*query.history, query.question]
    if instruction := f"{query.system} {query.instruction}".strip():
        said[::2] = [f"{question} {instruction}" for question in said[::2]]
    return said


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
