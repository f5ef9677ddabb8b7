import asyncio
import math
import threading

import pytest
from fastapi import HTTPException

from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Query
from t2t_avsd.errors import UserError
from t2t_avsd.serving.batcher import Batcher
from t2t_avsd.serving.limits import ServerLimits

WORKERS = 2


class Echo:
    """A model that repeats each question, once it is let go."""

    def __init__(self):
        self.batches = []
        self.started, self.go = threading.Semaphore(0), threading.Event()

    def __call__(self, queries):
        questions = [query.question for query in queries]
        self.batches.append(questions)
        self.started.release()
        assert self.go.wait(60)
        if "crash" in questions:
            raise RuntimeError("crash")
        score = math.nan if "overflow" in questions else 0.0
        return [Answer(question, score) for question in questions]


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setattr("t2t_avsd.serving.batcher.BATCHES_AT_ONCE", WORKERS)


def behind_busy_workers(requests, **limits):
    """The model's batches, and each request's answers or error."""
    model = Echo()
    batcher = Batcher(model, ServerLimits(**limits), 32)

    async def ask(*questions):
        return [a.tokens for a in await batcher.answer([Query({}, text) for text in questions])]

    async def scenario():
        first = []
        for _ in range(WORKERS):
            first.append(asyncio.create_task(ask("alone")))
            await asyncio.sleep(0)
            # The loop is blocked here, so no timer and no later request can start this batch.
            assert model.started.acquire(timeout=60)
        later = [asyncio.create_task(ask(*request)) for request in requests]
        await asyncio.sleep(0)
        model.go.set()
        await asyncio.gather(*first)
        return await asyncio.gather(*later, return_exceptions=True)

    results = asyncio.run(scenario())
    batcher.close()
    return model.batches, results


def test_a_lone_request_starts_at_once_and_those_that_wait_share_a_batch():
    requests = [["a"], ["b", "c"], ["d"]]
    batches, results = behind_busy_workers(requests)
    assert sorted(batches) == [["a", "b", "c"], ["alone"], ["alone"], ["d"]]  # A share each.
    assert results == requests


@pytest.mark.parametrize("bad, error", [("crash", RuntimeError), ("overflow", UserError)])
def test_a_bad_request_fails_alone(bad, error):
    batches, results = behind_busy_workers([["a"], [bad], ["b"]])
    assert ["a", bad] in batches
    assert results[::2] == [["a"], ["b"]]
    assert isinstance(results[1], error)


def test_a_full_queue_refuses():
    _, results = behind_busy_workers([["a"], ["b"]], waiting_questions=WORKERS + 1)
    assert results[0] == ["a"]
    assert isinstance(results[1], HTTPException) and results[1].status_code == 503
