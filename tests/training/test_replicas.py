import itertools
import subprocess
import sys

import numpy as np
import pytest

from t2t_avsd.training.cluster import Cluster
from tests.training import replica_totals
from tests.training.killing import outcome, train, worker_environments

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def one_replica(small_data):
    return replica_totals.measure(small_data, Cluster.create(worker_gpu=0))


def assert_same_step(results, expected):
    """And each share of it has a dropout seed of its own."""
    for result, name in itertools.product(results, expected.keys() - {"seeds"}):
        error = np.linalg.norm(result[name] - expected[name])
        assert error < 1e-5 * np.linalg.norm(expected[name]), name
    assert len({tuple(np.ravel(seed)) for result in results for seed in result["seeds"]}) == 2


def test_accumulating_gives_one_replicas_gradients(small_data, one_replica):
    accumulated = replica_totals.measure(small_data, Cluster.create(worker_gpu=0), 2)
    assert_same_step([accumulated], one_replica)


def test_a_heavy_step_gives_the_gradients_of_one_pass(one_replica):
    for name in ("sum", "rest"):
        whole = one_replica[f"{name} uneven"]
        assert np.linalg.norm(one_replica[f"{name} heavy"] - whole) < 1e-5 * np.linalg.norm(whole)


@pytest.mark.parametrize(("workers", "devices"), [(1, 2), (2, 1)])
def test_two_replicas_give_ones_gradients(small_data, one_replica, tmp_path, workers, devices):
    paths = [tmp_path / f"{worker}.npz" for worker in range(workers)]
    script = [sys.executable, "-m", replica_totals.__name__, small_data]
    processes = [
        subprocess.Popen([*script, path, str(devices)], env=environment)
        for path, environment in zip(paths, worker_environments(workers), strict=True)
    ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0] * workers
    finally:
        for process in processes:
            process.kill()
    assert_same_step([np.load(path) for path in paths], one_replica)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_killed_run_ends_as_one_left_alone(small_data, plugins, tmp_path, workers):
    flags = [
        *("--problem=custom", "--model=bigram", "--hparams_set=bigram_base"),
        *(f"--t2t_usr_dir={plugins}", f"--data_dir={small_data}", "--worker_gpu=0"),
        *("--train_steps=150", "--local_eval_frequency=15", "--keep_checkpoint_max=2"),
    ]
    train(tmp_path / "alone", flags, workers, kills=0, seed=0)
    train(tmp_path / "killed", flags, workers, kills=2, seed=0)
    assert outcome(tmp_path / "killed") == outcome(tmp_path / "alone")
    assert "Resuming from" in (tmp_path / "killed.0.log").read_text()
