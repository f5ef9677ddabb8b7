import gc
import json
import shutil
import signal
import sys
from dataclasses import replace

import pytest
import tensorflow as tf

from t2t_avsd.errors import UserError
from t2t_avsd.experiments import results, runner
from t2t_avsd.experiments.experiment import Row, Table
from t2t_avsd.experiments.runner import run_experiments
from t2t_avsd.runs.run import Run, exclusively
from t2t_avsd.training.learner import Learner
from t2t_avsd.training.options import Schedule

pytestmark = pytest.mark.slow

PLAIN = Row("Plain", "bigram", "bigram_base")
QUICK = Row("Quick", "bigram", "bigram_base", "learning_rate=1")


@pytest.fixture
def calls(monkeypatch):
    """The names of the costly steps, as they are taken."""
    taken = []

    def watch(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: taken.append(name) or real(*a, **k))

    for module, name in [(runner, "train"), (runner, "decode_split"), (results, "score_files")]:
        watch(module, name)
    return taken


def weights(folder):
    run = Run.open(folder)
    return {k: v.tolist() for k, v in run.read(run.checkpoints.default()).weights.items()}


def test_processes_share_the_runs_and_nothing_is_done_twice(ask, calls, tmp_path):
    protocols = ["nlgeval", "dstc8"]
    request = ask(Table("A", [PLAIN, QUICK], protocols=protocols), Table("B", [PLAIN], "test"))
    taken = tmp_path / "bigram-base,learning_rate=1" / "seed_0"
    with exclusively(taken, "experiment"):
        outcome = run_experiments(request)
    assert (outcome.busy, outcome.tables) == ([taken], [tmp_path / "t1.md"])
    assert calls == ["train", "decode_split", "decode_split", "score_files"]

    calls.clear()
    assert run_experiments(request).tables == [tmp_path / "t0.md", tmp_path / "t1.md"]
    assert calls == ["train", "decode_split", "score_files", "score_files"]

    calls.clear()
    written = {path: path.read_bytes() for path in tmp_path.glob("t[01].*")}
    (tmp_path / "t0.tex").unlink()
    run_experiments(request)
    assert not calls
    assert written == {path: path.read_bytes() for path in written}

    for change, named in [
        ({"hparams": "dropout=0"}, "dropout=0.2, not 0"),
        ({"schedule": Schedule(False, 4)}, "train_steps=3, not 4"),
        ({"decode_hparams": request.decode_hparams.replace(beam_size=1)}, "beam_size=3, not 1"),
    ]:
        with pytest.raises(UserError, match=named):
            run_experiments(replace(request, **change))
    (tmp_path / "experiment.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="newer"):
        run_experiments(request)
    assert not calls


def test_an_interrupted_run_resumes_as_the_trainers_own(ask, train_bigram, monkeypatch, tmp_path):
    request, update = ask(Table("A", [PLAIN]), num_seeds=2), Learner.update

    def interrupting(self, totals, loss_scale, rate, step):
        if step == 1:
            signal.raise_signal(signal.SIGTERM)
        return update(self, totals, loss_scale, rate, step)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "update", interrupting)
        outcome = run_experiments(request)
    row = tmp_path / "bigram-base"
    assert (outcome.signal_number, outcome.tables) == (signal.SIGTERM, [])
    assert Run.open(row / "seed_0").checkpoints.steps() == [2]
    assert not (row / "seed_1").exists()

    [table] = run_experiments(request).tables
    assert "over 2 seeds" in table.read_text()
    train_bigram("alone", train_steps=3)
    assert weights(row / "seed_0") == weights(tmp_path / "alone") != weights(row / "seed_1")


def test_a_run_that_fails_holds_up_no_other(ask, tmp_path):
    wild = Row("Wild", "bigram", "bigram_base", "learning_rate=1e38")
    request = ask(Table("A", [wild, PLAIN]))
    outcome = run_experiments(request)
    [(folder, cause)] = outcome.failures.items()
    assert "not finite" in cause and not outcome.tables and not outcome.busy
    assert (tmp_path / "bigram-base" / "seed_0" / "answers-validation.json").exists()

    [table] = run_experiments(replace(request, leave_out=[folder.parent.name])).tables
    assert "Wild is left out" in table.read_text()


def test_a_finished_run_leaves_no_graph_in_memory(ask, tmp_path):
    def graphs():
        gc.collect()
        return sum(issubclass(type(each), tf.Graph) for each in gc.get_objects())

    request = ask(Table("A", [PLAIN]))
    run_experiments(request)
    after_one = graphs()
    shutil.rmtree(tmp_path / "bigram-base")
    run_experiments(request)
    assert graphs() <= after_one


@pytest.mark.parametrize("name", ["t0.tex", "t0.json", "references-validation.json"])
def test_a_persons_file_is_refused_before_any_training(ask, calls, tmp_path, name):
    (tmp_path / name).write_text("typed")
    with pytest.raises(UserError, match=f"{name} was not written by"):
        run_experiments(ask(Table("A", [PLAIN])))
    assert not calls and (tmp_path / name).read_text() == "typed"


def test_runs_of_changed_code_are_not_reported(ask, plugins, calls, tmp_path, monkeypatch):
    source = shutil.copytree(plugins, tmp_path / "plugins") / "__init__.py"
    monkeypatch.setattr(sys.modules[plugins.name], "__file__", str(source))
    code, request = source.read_text(), ask(Table("A", [PLAIN]))
    (tmp_path / "t0.json").write_text("typed")
    run_experiments(replace(request, overwrite=True))

    source.write_text(f"{code}\n# A comment.\n@registry.register_experiment\ndef new(): ...\n")
    run_experiments(request)
    source.write_text(code.replace("/ 10", "/ 20"))
    with pytest.raises(UserError, match="code of the model bigram has changed"):
        run_experiments(request)
    run_experiments(replace(request, keep_runs=True))
    run_experiments(request)
    assert calls.count("train") == 1
