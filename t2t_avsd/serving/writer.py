"""Gets the answers of any assistant: in batches, or else a step of each in turn."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import ThreadPoolExecutor

from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Assistant, Query
from t2t_avsd.serving.batcher import Batcher
from t2t_avsd.serving.bodies import Capacity
from t2t_avsd.serving.limits import ServerLimits

Pieces = AsyncGenerator[str | Answer]  # The text that each step adds, and last the answer.


class Writer:
    """Steps are taken first come, first served, so a long answer only slows a short one."""

    def __init__(self, assistant: Assistant, batcher: Batcher, limits: ServerLimits) -> None:
        self._assistant, self._batcher = assistant, batcher
        self._capacity = Capacity(limits.waiting_questions, "other questions")
        self._places = asyncio.Semaphore(limits.answers_at_once)
        self._threads = ThreadPoolExecutor(assistant.steps_at_once, "writer")

    def write(self, query: Query) -> Pieces:
        """Closing it, or cancelling the task that waits for it, stops the work."""
        self._assistant.check_understood(query)
        return self._in_a_batch(query) if self._assistant.batch_size > 1 else self._in_steps(query)

    async def answer(self, query: Query) -> Answer:
        async with contextlib.aclosing(self.write(query)) as pieces:
            [answer] = [piece async for piece in pieces if isinstance(piece, Answer)]
        return answer

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _in_a_batch(self, query: Query) -> Pieces:
        [answer] = await self._batcher.answer([query])
        yield answer.text
        yield answer

    async def _in_steps(self, query: Query) -> Pieces:
        with self._capacity.hold(1):
            async with self._places:
                steps = _ending_with_answer(self._assistant.write(query))
                step = self._threads.submit(next, steps)
                try:
                    while isinstance(piece := await asyncio.wrap_future(step), str):
                        yield piece
                        step = self._threads.submit(next, steps)
                finally:  # A generator cannot be closed in the middle of a step.
                    step.add_done_callback(lambda _: steps.close())
        yield piece


def _ending_with_answer(writing: Generator[str, None, Answer]) -> Generator[str | Answer]:
    yield (yield from writing)
