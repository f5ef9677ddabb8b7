"""TensorFlow Serving's REST API: a model's status, its metadata, and predict."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import fastapi
import numpy as np
import tensorflow as tf
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2

from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Query
from t2t_avsd.asking.trained import EncodedVideo, TrainedAnswer, TrainedAssistant
from t2t_avsd.data.limits import MAX_FRAMES
from t2t_avsd.errors import UserError
from t2t_avsd.export.description import suffixes
from t2t_avsd.serving import predict_json
from t2t_avsd.serving.batcher import Batcher
from t2t_avsd.serving.bodies import Body, Capacity, json_response, request_body
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.predict_json import Arrays, Prediction

_TEXT_INPUTS = ("question", "history", "caption")
_PREDICT_SCHEMA = {
    "type": "object",
    "properties": {
        "signature_name": {"enum": ["serving_default", "encode_video", "answer"]},
        "instances": {"type": "array", "items": {"type": "object"}, "description": "Row form."},
        "inputs": {"type": "object", "description": "Column form, in place of instances."},
    },
}


class Predictor:
    """Runs any signature. Questions join the batches of all the other requests."""

    def __init__(
        self, assistant: TrainedAssistant, export_dir: Path, batcher: Batcher, limits: ServerLimits
    ) -> None:
        self._assistant, self._batcher, self._limits = assistant, batcher, limits
        saved = saved_model_pb2.SavedModel.FromString((export_dir / "saved_model.pb").read_bytes())
        definitions = saved.meta_graphs[0].signature_def
        self.signature_defs = {
            name: json_format.MessageToDict(
                definition,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
            )
            for name, definition in definitions.items()
        }
        self._specs = {
            name: {
                key: tf.TensorSpec(tf.TensorShape(info.tensor_shape), info.dtype)
                for key, info in definitions[name].inputs.items()
            }
            for name in assistant.signatures
        }
        self._capacity = Capacity(limits.predict_bytes_at_once, "other requests' tensors")
        # Parsed JSON is many times the size of its text, so one body is parsed at a time.
        self._parser = ThreadPoolExecutor(1, "predict")

    def example(self) -> dict[str, Any]:
        """A body that works: one question, about a video of one blank frame."""
        row: dict[str, Any] = {"question": "What happens?", "history": []}
        description = self._assistant.description
        if description.reads_caption:
            row["caption"] = ""
        for stream, suffix in zip(
            description.streams, suffixes(description.streams).values(), strict=True
        ):
            row |= {f"frame_count{suffix}": 1, f"frames{suffix}": [[0] * stream.width]}
        return {"instances": [row]}

    async def predict(self, request: Request) -> Response:
        body = Body(request, self._limits.predict_bytes, self._limits.silence_seconds)
        with self._capacity.hold(body.most_bytes):
            work = self._parser.submit(self._prepare, await body.read())
            prediction, outputs, queries = await asyncio.wrap_future(work)
            if queries:
                outputs = _padded(await self._batcher.answer(queries), outputs["video"].shape[1])
            return await asyncio.to_thread(lambda: json_response(prediction.reply(outputs)))

    def _prepare(self, body: bytes) -> tuple[Prediction, Arrays, list[Query]]:
        """The request, its encoded videos, and its questions if the signature takes some."""
        prediction = predict_json.parse(body, self._specs, self._limits.predict_rows)
        inputs = prediction.inputs
        video = {name: array for name, array in inputs.items() if name not in _TEXT_INPUTS}
        is_encoded = prediction.signature == "answer"
        for suffix in suffixes(self._assistant.description.streams).values():
            name = ("video" if is_encoded else "frames") + suffix
            length, counts = video[name].shape[1], video[f"frame_count{suffix}"]
            if length > MAX_FRAMES:
                raise UserError(f"{name} is over the limit of {MAX_FRAMES:,} frames.")
            least = 0 if suffix else 1  # A video may lack any stream but the first.
            if counts.min() < least or counts.max() > length:
                raise UserError(f"Each frame_count{suffix} must be from {least} to {length}.")
        if not is_encoded:
            encoded = self._assistant.signatures["encode_video"](video)
            video = {name: tensor.numpy() for name, tensor in encoded.items()}

        queries = []
        for row, question in enumerate(inputs.get("question", ())):
            tensors = {name: tf.constant(array[row : row + 1]) for name, array in video.items()}
            caption = inputs["caption"][row] if "caption" in inputs else ""
            history = _unpadded(inputs["history"][row])
            queries.append(Query(EncodedVideo.of(tensors), question, history, caption))
            queries[-1].check()
        return prediction, video, queries


def _unpadded(history: np.ndarray) -> list[str]:
    """As the export reads it: up to the end of the last turn in which anything was said."""
    said = np.flatnonzero(history != "")
    return [*history, ""][: said[-1] // 2 * 2 + 2] if said.size else []


def _padded(answers: Sequence[Answer], frames: int) -> Arrays:
    """What the signature would give for these questions in a batch of their own."""
    longest = max(len(answer.question_tokens) for answer in answers)
    tokens = np.full([len(answers), longest], "", object)
    attention = np.zeros([len(answers), longest, frames], np.float32)
    for row, answer in enumerate(answers):
        assert isinstance(answer, TrainedAnswer)
        words, count = answer.attention.shape
        tokens[row, :words] = answer.question_tokens
        attention[row, :words, :count] = answer.attention
    return {
        "answer": np.array([answer.tokens for answer in answers], object),
        "score": np.array([answer.score for answer in answers]),
        "question_tokens": tokens,
        "frame_attention": attention,
    }


def model_routes(predictor: Predictor, name: str, version: int) -> APIRouter:
    named = fastapi.Path(openapi_examples={name: {"value": name}})

    async def check_servable(model: Annotated[str, named], request: Request) -> None:
        asked = request.path_params.get("version", version)
        if (model, asked) != (name, version):
            is_latest = "version" not in request.path_params
            servable = f"Latest({model})" if is_latest else f"Specific({model}, {asked})"
            raise HTTPException(404, f"Servable not found for request: {servable}")

    async def predict(request: Request) -> Response:
        """Runs a signature on features. The metadata lists each one's inputs and outputs."""
        return await predictor.predict(request)

    async def metadata() -> dict[str, Any]:
        """The export's signatures."""
        return {
            "model_spec": {"name": name, "signature_name": "", "version": str(version)},
            "metadata": {"signature_def": {"signature_def": predictor.signature_defs}},
        }

    async def status() -> dict[str, Any]:
        """The one version that is served."""
        healthy = {"error_code": "OK", "error_message": ""}
        served = {"version": str(version), "state": "AVAILABLE", "status": healthy}
        return {"model_version_status": [served]}

    router = APIRouter(tags=["TensorFlow Serving"], dependencies=[Depends(check_servable)])
    body = request_body(_PREDICT_SCHEMA, predictor.example())
    for path in ("/v1/models/{model}", "/v1/models/{model}/versions/{version:int}"):
        listed = "version" not in path
        router.post(f"{path}:predict", openapi_extra=body, include_in_schema=listed)(predict)
        router.get(f"{path}/metadata", include_in_schema=listed)(metadata)
        router.get(path, include_in_schema=listed)(status)
    return router
