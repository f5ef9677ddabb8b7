"""Which dialogues each step trains on: a function of the seed and the step, and of no replica."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd.data.batching import Batch, collate, group, is_trained
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Dialogue, Example, Stream, Turn
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.hparams import Recipe
from t2t_avsd.runs.progress import Progress
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.learner import Share
from t2t_avsd.training.memory import affordable_batches, pass_budget, read_ahead_limit

_SEED_STRIDE = 2**48  # Sets the masks of a share's later passes apart from every other share's.

# For each planned pass, the dialogues of this worker's replicas, by the number of their share.
_Layout = list[dict[int, list[int]]]


class StepInput(NamedTuple):
    passes: Iterable[list[Share]]  # For each pass, a share for each of this worker's replicas.
    epoch: int  # Where the data stand after this step.
    position: int


@dataclass(frozen=True)
class _Lazy:
    """The passes of a step too large to hold. Each is read when it is wanted, on every attempt."""

    passes: Callable[[], Iterator[list[Share]]]

    def __iter__(self) -> Iterator[list[Share]]:
        return self.passes()


@dataclass
class Feed:
    """Steps are planned from the dialogues' sizes alone, so a worker reads only its own records."""

    dataset: Dataset
    streams: Sequence[Stream]
    recipe: Recipe
    seed: int
    cluster: Cluster

    def __post_init__(self) -> None:
        self._tokens = self.dataset.token_counts("train")
        self._dialogues = np.flatnonzero(self._tokens)
        if not self._dialogues.size:
            raise UserError(f"The training split in {self.dataset.folder} has no answered turn.")

    def epochs(self, progress: Progress) -> float:
        return progress.epoch + progress.position / len(self._dialogues)

    def plan(self, epoch: int, position: int = 0) -> list[list[int]]:
        """The dialogues of each of an epoch's remaining steps, by their place in the split."""
        # Unlike Generator's, RandomState's shuffle is the same in every NumPy release.
        order = np.random.RandomState([self.seed, epoch]).permutation(self._dialogues)
        remaining = order[position:].tolist()
        return list(group(remaining, self._tokens.__getitem__, self.recipe.batch_size))

    def steps(self, step: int, first_epoch: int, position: int) -> Iterator[StepInput]:
        """The input of every step that follows the first `step`."""
        sizes, limit = self.dataset.record_sizes("train"), read_ahead_limit(self.recipe.batch_size)
        for epoch in itertools.count(first_epoch):
            plan = self.plan(epoch, position)
            layouts = [self._layout(chosen, number) for number, chosen in enumerate(plan, step)]
            places = [[p for row in rows for own in row.values() for p in own] for rows in layouts]
            are_light = [sum(sizes[place] for place in ours) <= limit for ours in places]
            ahead = self._read([p for ours in itertools.compress(places, are_light) for p in ours])
            for chosen, layout, is_light in zip(plan, layouts, are_light, strict=True):
                passes: Iterable[list[Share]]
                if is_light:
                    passes = list(self._passes(layout, functools.partial(_take, ahead)))
                else:
                    passes = _Lazy(functools.partial(self._passes, layout, self._read))
                step, position = step + 1, (position + len(chosen)) % len(self._dialogues)
                yield StepInput(passes, epoch + (position == 0), position)

    def _layout(self, chosen: list[int], step: int) -> _Layout:
        replicas, passes = self.cluster.replicas, self.recipe.accumulation_steps
        parts = passes * replicas
        ours = [[p * replicas + r for r in self.cluster.local_replicas] for p in range(passes)]
        return [{step * parts + n: chosen[n::parts] for n in row} for row in ours]

    def _read(self, places: list[int]) -> Iterator[Example]:
        return self.dataset.read("train", [stream.name for stream in self.streams], places)

    def _passes(
        self, layout: _Layout, read: Callable[[list[int]], Iterable[Example]]
    ) -> Iterator[list[Share]]:
        """One for each row of the layout, or as many as the row's heaviest share needs."""
        budget = pass_budget(self.recipe.batch_size / len(layout) / self.cluster.replicas)
        for row in layout:
            columns = [affordable_batches(read(places), budget) for places in row.values()]
            for extra in itertools.count():
                with tf.device("CPU"):
                    batches = [next(column, None) for column in columns]
                    if extra and not any(batches):
                        break
                    numbers = [number + extra * _SEED_STRIDE for number in row]
                    shares = list(map(self._share, batches, numbers, strict=True))
                yield shares

    def _share(self, batch: Batch | None, number: int) -> Share:
        seed = tf.constant([self.seed, number], tf.int64)
        if batch is not None:
            return Share(batch, tf.constant(1.0), seed)
        # A replica with nothing to do must still join in the sum.
        frames = {s.name: np.zeros((1, s.width), np.float32) for s in self.streams}
        stand_in = Example(Dialogue("", (Turn("", ("",)),)), frames)
        return Share(collate([stand_in], is_trained), tf.constant(0.0), seed)


def _take(examples: Iterator[Example], places: list[int]) -> list[Example]:
    return list(itertools.islice(examples, len(places)))
