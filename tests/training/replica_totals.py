"""Saves one step's totals, in a process whose devices or workers the caller has chosen.

replica_totals.py DATA_DIR OUT.npz LOGICAL_DEVICES
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.feed import Feed
from t2t_avsd.training.learner import Learner
from t2t_avsd.training.optimizer import clipped_mean
from tests.samples import small_model

# Batch sizes and memory budgets. A lone dialogue leaves a replica with nothing, and a small budget
# gives the replicas different numbers of passes.
STEPS = {"heavy": (150, 1), "uneven": (150, 1e9), "lone": (1, 1e9)}


def measure(data_dir, cluster, accumulation_steps=1):
    dataset = Dataset.open("custom", data_dir)
    with cluster.strategy.scope():
        model = small_model(f"dropout=0,accumulation_steps={accumulation_steps}")
    learner, results = Learner(model, cluster), {}
    for step, (size, budget) in STEPS.items():
        feed = Feed(dataset, model.streams, replace(model.hparams, batch_size=size), 0, cluster)
        with mock.patch("t2t_avsd.training.feed.pass_budget", return_value=budget):
            passes = next(feed.steps(0, 0, 0)).passes
        totals = learner.totals(passes, 1.0, stop=False)
        clipped, norm = clipped_mean(totals.gradients, totals.tokens, 0.1)
        assert norm > 0.1
        for name, parts in {
            "sum": totals.gradients,
            "clipped": clipped,
            "rest": totals[1:],
        }.items():
            results[f"{name} {step}"] = np.concatenate([np.ravel(part) for part in parts])

    learner.update(totals, 1.0, 0.01, 1)
    copies = (cluster.strategy.experimental_local_results(w.value) for w in model.weights)
    for first, *others in copies:
        assert all(np.array_equal(first, other) for other in others)
    return results | {"seeds": [share.seed for shares in passes for share in shares]}


if __name__ == "__main__":
    data_dir, destination, devices = sys.argv[1:]
    if int(devices) > 1:
        [cpu] = tf.config.list_physical_devices("CPU")
        logical = [tf.config.LogicalDeviceConfiguration()] * int(devices)
        tf.config.set_logical_device_configuration(cpu, logical)
        cluster = Cluster(tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU")))
    else:
        cluster = Cluster.create(worker_gpu=0)
    np.savez(destination, **measure(Path(data_dir), cluster))
    cluster.from_chief(0)
