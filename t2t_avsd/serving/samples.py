"""The routes for the sample clips that a model's problem may offer."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, HTTPException, Response

from t2t_avsd import registry
from t2t_avsd.video.encoding import write_video

if TYPE_CHECKING:
    from t2t_avsd.data.problem import Sample


def sample_routes(problem: str) -> APIRouter:
    router = APIRouter(prefix="/v1/samples", tags=["Server"])

    @functools.cache
    def samples() -> Sequence[Sample]:
        """Looked up when first wanted, since problems import TFDS. A plug-in may be absent."""
        is_known = problem and problem in registry.problems.names()
        return registry.problems[problem].samples() if is_known else ()

    @functools.cache
    def encoded(number: int) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sample.mp4")
            write_video(samples()[number].pictures(), path, samples()[number].rate)
            return path.read_bytes()

    @router.get("")
    def list_samples() -> list[dict[str, Any]]:
        """Clips to try the model on, each with questions to ask in turn."""
        return [
            {"name": sample.name, "clip": f"{number}.mp4", "questions": sample.questions}
            for number, sample in enumerate(samples())
        ]

    @router.get("/{number:int}.mp4", response_class=Response)
    def sample_clip(number: int) -> Response:
        """A sample as H.264."""
        if number >= len(samples()):
            raise HTTPException(404, "There is no such sample.")
        return Response(encoded(number), media_type="video/mp4")

    return router
