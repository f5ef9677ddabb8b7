import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from t2t_avsd import runtime

runtime.start_tensorflow()

# With these, a test trains, starts a process, traces whole models or reads large files.
SLOW_FIXTURES = {"train_bigram", "toy_data", "command", "page", "graphs_as_traced", "real_data"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Keras often collects garbage, which would go through all that earlier tests have left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public AVSD files that WORKSPACE.md describes."""
    folder = os.environ.get("T2T_AVSD_TEST_DATA")
    if not folder:
        pytest.skip("T2T_AVSD_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def graphs_as_traced():
    """Optimising a graph takes half of a small test's time. Tests of the commands do optimise."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.fixture(scope="session")
def command():
    """Runs an installed command: command("score", "--json") is `t2t-avsd-score --json`."""

    def run(name, *arguments, status=0, **options):
        program = Path(sys.executable).with_name(f"t2t-avsd-{name}")
        result = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, **options
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Builds a folder once for all of pytest-xdist's workers. Tests must not change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def built(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return built


@pytest.fixture(scope="session")
def small_files(build_once):
    """A `custom` problem's folder: 18 short dialogues, whose videos have two streams."""
    from tests.samples import write_problem

    return build_once("small_files", write_problem)


@pytest.fixture(scope="session")
def small_data(build_once, small_files):
    from t2t_avsd.data.dataset import generate

    return build_once("small_data", lambda folder: generate("custom", folder, small_files))


@pytest.fixture(scope="session")
def plugins():
    """The --t2t_usr_dir of the `bigram` model, which is then registered in this process too."""
    from t2t_avsd import registry

    folder = Path(__file__).with_name("plugins")
    registry.import_usr_dir(folder)
    return folder


@pytest.fixture
def train_bigram(small_data, plugins, tmp_path):
    """Trains into tmp_path / "run". Keywords are the fields of a RunRequest or a Schedule."""
    from t2t_avsd.training.options import RunRequest, Schedule
    from t2t_avsd.training.trainer import train

    def run(name="run", **options):
        schedule = {"train_steps": 12, "local_eval_frequency": 4, "validate": False}
        schedule |= {key: options.pop(key) for key in vars(Schedule()) if key in options}
        request = {"problem": "custom", "model": "bigram", "hparams_set": "bigram_base"}
        request |= {"output_dir": tmp_path / name, "data_dir": small_data, **options}
        return train(RunRequest(**request), Schedule(**schedule))

    return run


@pytest.fixture(scope="session")
def toy_data(build_once):
    from t2t_avsd.data.dataset import generate

    return build_once("toy_data", lambda folder: generate("toy", folder))


@pytest.fixture(scope="session")
def toy_run(build_once, toy_data):
    """The demo's model, trained for half as long."""
    from t2t_avsd.training.options import RunRequest, Schedule
    from t2t_avsd.training.trainer import train

    def build(folder):
        names = "toy", "question_guided", "question_guided_tiny"
        request = RunRequest(folder, *names, "train_epochs=4,precision=float32", toy_data)
        train(request, Schedule(local_eval_frequency=300))

    return build_once("toy_run", build)


@pytest.fixture(scope="session")
def toy_export(build_once, toy_run):
    from t2t_avsd.export.exporter import export
    from t2t_avsd.runs.run import Run

    return build_once("toy_export", lambda folder: export(Run.open(toy_run), folder))


@pytest.fixture(scope="session")
def tiny_weights(build_once):
    """A --weights_dir with a small random reader and guide."""
    from tests import tiny_vlm

    return build_once("tiny_weights", tiny_vlm.write_weights_dir)


@pytest.fixture(scope="session")
def tiny_assistant(tiny_weights):
    from tests import tiny_vlm

    return tiny_vlm.load(tiny_weights)


@pytest.fixture(scope="session")
def clips(build_once):
    """A folder of two toy clips, `a.mp4` and `b.mp4`, and `long.mp4`, which lasts 200 s."""
    from t2t_avsd.problems import toy
    from t2t_avsd.video.encoding import write_video

    def build(folder):
        folder.mkdir()
        for name, number, rate in ("a", 0, 4), ("b", 1, 4), ("long", 2, 0.15):
            pictures = list(toy.clip(f"toy_test_000{number}").pictures(64, 4))
            write_video((pictures * 2)[:30], folder / f"{name}.mp4", rate)

    return build_once("clips", build)
