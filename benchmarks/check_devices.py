"""Checks this machine's GPUs against its CPU, and prints the speed of each.

    python benchmarks/check_devices.py --data_dir=data [--problem=avsd] [--worker_gpu=2]

The same weights and batch must give the same loss, gradients and answers. With --worker_gpu=0,
the GPU's code path runs on the CPU.
"""

import argparse
import itertools
import sys
import time
from pathlib import Path

from t2t_avsd import runtime

runtime.start_tensorflow()
sys.path.append(str(Path(__file__).parents[1]))

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402

from t2t_avsd.data.batching import collate, is_decoded  # noqa: E402
from t2t_avsd.modeling.hardware import training_compute, use_exact_float32  # noqa: E402
from t2t_avsd.modeling.model import Compute  # noqa: E402
from t2t_avsd.training.cluster import Cluster  # noqa: E402
from t2t_avsd.training.feed import Feed  # noqa: E402
from t2t_avsd.training.learner import Learner  # noqa: E402
from t2t_avsd.training.options import RunRequest  # noqa: E402
from t2t_avsd.training.setup import requested_run  # noqa: E402
from tests.training.on_device import answer_scores  # noqa: E402

TOLERANCE = 1e-3


def measure(request: RunRequest, cluster: Cluster, compute: Compute, steps: int):
    """The first batch's totals and some answers' scores. Prints the speed."""
    run, dataset = requested_run(request)
    streams = run.description.streams
    keras.utils.set_random_seed(0)
    with cluster.strategy.scope():
        model = run.untrained_model(compute)
    with tf.device(cluster.devices[0]):
        copy = run.untrained_model(compute)
    copy.write_weights(model.read_weights(), "The trained model")

    learner, feed = Learner(model, cluster), Feed(dataset, streams, run.hparams, 0, cluster)
    first, *others = itertools.islice(feed.steps(0, 0, 0), 1 + steps)
    totals = learner.totals(first.passes, 1.0, stop=False)
    learner.update(totals, 1.0, 1e-4, 1)
    started, turns = time.perf_counter(), 0.0
    for step, inputs in enumerate(others, 2):
        later = learner.totals(inputs.passes, 1.0, stop=False)
        learner.update(later, 1.0, 1e-4, step)
        turns += float(later.turns)
    speed = turns / (time.perf_counter() - started)
    print(f"{compute.kernels} kernels on {', '.join(cluster.devices)}: {speed:,.0f} turns/s")

    examples = dataset.read("train", [stream.name for stream in streams], range(4))
    return totals, answer_scores(copy, collate(list(examples), is_decoded), cluster.devices[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--problem", default="toy")
    parser.add_argument("--worker_gpu", type=int, default=1)
    parser.add_argument("--steps", type=int, default=20, help="to time")
    args = parser.parse_args()

    gpus = Cluster.create(args.worker_gpu)
    use_exact_float32()
    names = args.problem, "question_guided", "question_guided_base"
    request = RunRequest(Path("never written"), *names, "dropout=0", args.data_dir)
    cpu = Cluster(tf.distribute.OneDeviceStrategy("CPU"))
    true, true_scores = measure(request, cpu, Compute(), args.steps)
    found, scores = measure(request, gpus, training_compute("float32", on_gpu=True), args.steps)

    worst = 0.0
    for name, ours, theirs in [
        ("loss", [found.loss], [true.loss]),
        ("gradients", found.gradients, true.gradients),
        ("answers' scores", [scores], [true_scores]),
    ]:
        difference = tf.linalg.global_norm([a - b for a, b in zip(ours, theirs, strict=True)])
        error = float(difference / tf.linalg.global_norm(theirs))
        print(f"Relative difference in {name}: {error:.1e}")
        worst = max(error, worst)
    print("They agree." if worst < TOLERANCE else f"They differ by more than {TOLERANCE}.")
    sys.exit(not worst < TOLERANCE)


if __name__ == "__main__":
    main()
