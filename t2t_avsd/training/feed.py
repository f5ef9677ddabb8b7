"""Which dialogues each step trains on: a function of the seed and the step, and of no replica."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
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
from t2t_avsd.training.memory import affordable_batches, pass_budget

_SEED_STRIDE = 2**48  # Sets the masks of a share's later passes apart from every other share's.


class StepInput(NamedTuple):
    passes: list[list[Share]]  # For each pass, a share for each of this worker's replicas.
    epoch: int  # Where the data stand after this step.
    position: int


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
        replicas, passes = self.cluster.replicas, self.recipe.accumulation_steps
        parts = passes * replicas
        ours = [[p * replicas + r for r in self.cluster.local_replicas] for p in range(passes)]
        budget = pass_budget(self.recipe.batch_size / parts)
        names = [stream.name for stream in self.streams]

        for epoch in itertools.count(first_epoch):
            plan = self.plan(epoch, position)
            places = [p for chosen in plan for row in ours for n in row for p in chosen[n::parts]]
            examples = self.dataset.read("train", names, places)
            for chosen in plan:
                inputs: list[list[Share]] = []
                for row in ours:
                    taken = {
                        step * parts + n: list(itertools.islice(examples, len(chosen[n::parts])))
                        for n in row
                    }
                    inputs += self._passes(taken, budget)
                step, position = step + 1, (position + len(chosen)) % len(self._dialogues)
                yield StepInput(inputs, epoch + (position == 0), position)

    def _passes(self, taken: Mapping[int, list[Example]], budget: float) -> list[list[Share]]:
        """One pass for our replicas' numbered shares, or as many as the heaviest share needs."""
        with tf.device("CPU"):
            columns = [list(affordable_batches(examples, budget)) for examples in taken.values()]
            return [
                [
                    self._share(column[k] if k < len(column) else None, number + k * _SEED_STRIDE)
                    for number, column in zip(taken, columns, strict=True)
                ]
                for k in range(max(1, *map(len, columns)))
            ]

    def _share(self, batch: Batch | None, number: int) -> Share:
        seed = tf.constant([self.seed, number], tf.int64)
        if batch is not None:
            return Share(batch, tf.constant(1.0), seed)
        # A replica with nothing to do must still join in the sum.
        frames = {s.name: np.zeros((1, s.width), np.float32) for s in self.streams}
        stand_in = Example(Dialogue("", (Turn("", ("",)),)), frames)
        return Share(collate([stand_in], is_trained), tf.constant(0.0), seed)
