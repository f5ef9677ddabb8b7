"""The replicas that train together: one device, a machine's GPUs, or the workers of TF_CONFIG."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.modeling.hardware import use_gpus
from t2t_avsd.training.signals import interruptible

_CONNECTION_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
)


class WorkerLostError(UserError):
    """TensorFlow cannot go on in this process. A new one can, from the last checkpoint."""


@contextlib.contextmanager
def watching_workers() -> Iterator[None]:
    """Turns what TensorFlow raises when another worker dies into a `WorkerLostError`."""
    try:
        yield
    except tf.errors.OpError as error:
        if os.environ.get("TF_CONFIG") and (
            isinstance(error, _CONNECTION_ERRORS) or "Collective ops is aborted" in error.message
        ):
            raise WorkerLostError("Lost contact with another worker.") from None
        raise


@dataclass(frozen=True)
class Cluster:
    strategy: tf.distribute.Strategy
    worker: int = 0  # Worker 0 is the chief, which alone writes.

    @classmethod
    def create(cls, worker_gpu: int | None = None) -> Cluster:
        """Uses that many of this machine's GPUs. The default is one, if there is one."""
        gpus = use_gpus(worker_gpu)
        if os.environ.get("TF_CONFIG"):
            return cls._from_tf_config()
        if gpus:
            return cls(tf.distribute.MirroredStrategy())
        return cls(tf.distribute.OneDeviceStrategy("CPU"))

    @classmethod
    def _from_tf_config(cls) -> Cluster:
        try:
            resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
            jobs = resolver.cluster_spec().as_dict()
            tasks = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, [])))]
            worker = tasks.index((resolver.task_type, resolver.task_id))
        except (ValueError, TypeError, AttributeError) as error:
            raise UserError(
                f"Cannot find this worker in TF_CONFIG ({error}). Expected "
                '{"cluster": {"worker": ["HOST:PORT", ...]}, '
                '"task": {"type": "worker", "index": 0}}.'
            ) from None
        print(f"Worker {worker} of {len(tasks)}: waiting for the others.", file=sys.stderr)
        try:
            with watching_workers(), interruptible():
                return cls(tf.distribute.MultiWorkerMirroredStrategy(resolver), worker)
        except tf.errors.OpError as error:
            cause = error.message.partition("\n")[0]
            raise UserError(f"Cannot join the workers of TF_CONFIG: {cause}") from None

    @property
    def is_chief(self) -> bool:
        return self.worker == 0

    @property
    def devices(self) -> Sequence[str]:
        """This worker's."""
        return self.strategy.extended.worker_devices

    @property
    def on_gpu(self) -> bool:
        return any("GPU" in device for device in self.devices)

    @property
    def replicas(self) -> int:
        """Over all workers."""
        return self.strategy.num_replicas_in_sync

    @property
    def local_replicas(self) -> range:
        return range(self.worker * len(self.devices), (self.worker + 1) * len(self.devices))

    def distribute(self, local_values: Sequence[Any]) -> Any:
        """One value for each of this worker's replicas, as an argument for `strategy.run`."""
        values = iter(local_values)
        return self.strategy.experimental_distribute_values_from_function(lambda _: next(values))

    def from_chief(self, value: float) -> float:
        """The chief's value, on every worker. Each waits here for the others."""
        if self.replicas == len(self.devices):
            return value
        shares = [tf.constant(value if r == 0 else 0.0, tf.float64) for r in self.local_replicas]
        return float(self.strategy.reduce("SUM", self.distribute(shares), axis=None))
