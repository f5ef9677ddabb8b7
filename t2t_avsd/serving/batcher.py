"""Answers whichever questions are waiting, together. A lone one starts at once."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from t2t_avsd import runtime
from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Query
from t2t_avsd.errors import UserError
from t2t_avsd.serving.bodies import Capacity
from t2t_avsd.serving.limits import ServerLimits

# At the least, one batch runs while another's clients read their answers and ask again.
BATCHES_AT_ONCE = max(runtime.concurrent_calls(), 2)
_PAUSE_SECONDS = 0.01


class _Job(NamedTuple):
    queries: Sequence[Query]  # One request's.
    answers: Future[list[Answer]]


class Batcher:
    def __init__(
        self,
        answer: Callable[[Sequence[Query]], list[Answer]],
        limits: ServerLimits,
        batch_size: int,
    ) -> None:
        self._answer, self._batch_size = answer, batch_size
        self._capacity = Capacity(limits.waiting_questions, "other questions")
        self._waiting: deque[_Job] = deque()
        self._running = 0
        self._arrived = threading.Condition()
        self._workers = ThreadPoolExecutor(BATCHES_AT_ONCE, "batcher")

    async def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Takes queries that have passed their own `check`."""
        with self._capacity.hold(len(queries)):
            job = _Job(queries, Future())
            with self._arrived:
                self._waiting.append(job)
                self._arrived.notify_all()
            self._workers.submit(self._run_batch)
            return await asyncio.wrap_future(job.answers)

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _run_batch(self) -> None:
        """Called once for each job, which an earlier call may already have taken."""
        jobs: list[_Job] = []
        size = 0
        with self._arrived:
            share = self._share()
            while self._waiting and len(jobs) < share and size < self._batch_size:
                job = self._waiting.popleft()
                if job.answers.set_running_or_notify_cancel():
                    jobs.append(job)
                    size += len(job.queries)
            self._running += len(jobs)
        if not jobs:
            return
        self._run(jobs)
        with self._arrived:
            share = self._share()
            self._running -= len(jobs)
            # Under load, the clients just answered are about to ask again, and the server needs
            # this core to hear them. Going on without them would leave the batches small.
            if len(jobs) > 1 and self._running:
                self._arrived.wait_for(lambda: len(self._waiting) >= share, _PAUSE_SECONDS)

    def _share(self) -> int:
        """One worker's part of the jobs in hand."""
        return math.ceil((self._running + len(self._waiting)) / BATCHES_AT_ONCE)

    def _run(self, jobs: Sequence[_Job]) -> None:
        try:
            answers = self._answer([query for job in jobs for query in job.queries])
            if not all(math.isfinite(answer.score or 0) for answer in answers):
                raise UserError("The features are so large that the model's numbers overflow.")
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].answers.set_exception(error)
            else:  # Alone, only the request at fault fails.
                for job in jobs:
                    self._run([job])
            return
        remaining = iter(answers)
        for job in jobs:
            job.answers.set_result([next(remaining) for _ in job.queries])
