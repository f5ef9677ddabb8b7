"""What a model's problem tells the page: what it teaches a model, and clips to try it on."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, HTTPException, Response

from t2t_avsd import registry
from t2t_avsd.serving.picture_api import mp4_of

if TYPE_CHECKING:
    from t2t_avsd.data.problem import Problem, Sample


def _registered(problem: str) -> type[Problem] | None:
    """Looked up when first wanted, since problems import TFDS. A plug-in may be absent."""
    is_known = problem and problem in registry.problems.names()
    return registry.problems[problem] if is_known else None


def about_training(problem: str) -> str:
    known = _registered(problem)
    scope = (known and known.scope) or "It knows only videos and questions like those."
    return f"This model was trained on the {problem} dataset. {scope}"


def sample_routes(problem: str) -> APIRouter:
    router = APIRouter(prefix="/v1/samples", tags=["Server"])

    @functools.cache
    def samples() -> Sequence[Sample]:
        known = _registered(problem)
        return known.samples() if known else ()

    @functools.cache
    def encoded(number: int) -> bytes:
        return mp4_of(samples()[number].pictures(), samples()[number].rate)

    @router.get("")
    def list_samples() -> list[dict[str, Any]]:
        """Clips to try the model on, each with questions to ask in turn."""
        return [
            {
                "name": sample.name,
                "clip": f"{number}.mp4",
                "questions": sample.questions,
                "follows": [sample.follows.get(turn) for turn in range(len(sample.questions))],
                "opens_at": sample.opens_at,
            }
            for number, sample in enumerate(samples())
        ]

    @router.get("/{number:int}.mp4", response_class=Response)
    def sample_clip(number: int) -> Response:
        """A sample as H.264."""
        if number >= len(samples()):
            raise HTTPException(404, "There is no such sample.")
        return Response(encoded(number), media_type="video/mp4")

    return router
