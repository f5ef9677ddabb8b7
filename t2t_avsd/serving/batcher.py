"""Answers whichever questions are waiting, together. None is ever held back to fill a batch."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from t2t_avsd import runtime
from t2t_avsd.chat import Answer, Query
from t2t_avsd.errors import UserError
from t2t_avsd.serving.bodies import Capacity
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.text.tokenizer import tokenize

BATCH_SIZE = 32
# At the least, one batch runs while another's clients read their answers and ask again.
BATCHES_AT_ONCE = max(runtime.concurrent_calls(), 2)


class _Job(NamedTuple):
    queries: Sequence[Query]  # One request's.
    answers: Future[list[Answer]]


class Batcher:
    def __init__(
        self, answer: Callable[[Sequence[Query]], list[Answer]], limits: ServerLimits
    ) -> None:
        self._answer, self._limits = answer, limits
        self._capacity = Capacity(limits.waiting_questions, "other questions")
        self._waiting: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(BATCHES_AT_ONCE, "batcher")

    def check(self, query: Query) -> None:
        query.check()
        history, limit = " ".join(query.history), self._limits.history_words
        if len(history) > limit and len(tokenize(history)) > limit:
            raise UserError(f"The history is over the limit of {limit:,} words. Start anew.")

    async def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """Takes queries that have passed `check`."""
        with self._capacity.hold(len(queries)):
            job = _Job(queries, Future())
            self._waiting.append(job)
            self._workers.submit(self._run_batch)
            return await asyncio.wrap_future(job.answers)

    def close(self) -> None:
        self._workers.shutdown()

    def _run_batch(self) -> None:
        """Called once for each job, which an earlier call may already have taken."""
        jobs, size = [], 0
        with self._lock:
            while self._waiting and size < BATCH_SIZE:
                job = self._waiting.popleft()
                if job.answers.set_running_or_notify_cancel():
                    jobs.append(job)
                    size += len(job.queries)
        if jobs:
            self._run(jobs)

    def _run(self, jobs: Sequence[_Job]) -> None:
        try:
            answers = self._answer([query for job in jobs for query in job.queries])
            if not all(math.isfinite(answer.score) for answer in answers):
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
