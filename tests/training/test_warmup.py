import json

import pytest

from t2t_avsd import registry
from t2t_avsd.modeling.hparams import AtMost, HParams
from t2t_avsd.runs.run import Run
from t2t_avsd.training import setup
from t2t_avsd.training.learner import Learner

DEFAULT = HParams(batch_size=60, learning_rate=1e-3, precision="float32")


@pytest.fixture
def rates(monkeypatch):
    """Those of every update, in a set that leaves the warm-up alone."""
    seen, update = [], Learner.update

    def recording(learner, totals, loss_scale, rate, step):
        seen.append(rate)
        return update(learner, totals, loss_scale, rate, step)

    monkeypatch.setattr(Learner, "update", recording)
    monkeypatch.setattr(setup, "_named_hparams", lambda *_: DEFAULT)
    return seen


def warming(steps, count):
    return pytest.approx([1e-3 * 0.01 ** max(1 - step / steps, 0) for step in range(count)])


def test_a_short_run_reaches_its_rate_and_keeps_its_warmup(train_bigram, rates, tmp_path):
    train_bigram(train_steps=30)
    train_bigram(train_steps=31, hparams_set=None)
    train_bigram(train_steps=32)
    assert rates == warming(6, 32)
    assert not Run.open(tmp_path / "run").description.changes
    train_bigram(train_steps=33, hparams="warmup_steps=100")
    assert rates[-1] == pytest.approx(1e-3 * 0.01**0.68)
    [change] = Run.open(tmp_path / "run").description.changes
    assert (change["old"], change["new"]) == (6, 100)


def test_epochs_give_a_length_too(train_bigram, rates):
    train_bigram(hparams="train_epochs=3", train_steps=100_000, local_eval_frequency=1000)
    assert rates[0] < rates[len(rates) // 4] == 1e-3


@pytest.mark.parametrize("in_the_set", [False, True])
def test_an_explicit_warmup_stays(train_bigram, rates, monkeypatch, in_the_set):
    if in_the_set:
        monkeypatch.setattr(setup, "_named_hparams", lambda *_: DEFAULT.replace(warmup_steps=100))
    train_bigram(train_steps=10, hparams="" if in_the_set else "warmup_steps=100")
    assert rates == warming(100, 10)


def test_a_stored_run_keeps_its_warmup(train_bigram, rates, tmp_path):
    train_bigram(train_steps=4, hparams="warmup_steps=100")
    path = tmp_path / "run/run.json"
    fields = json.loads(path.read_text())
    del fields["fitted_warmup_steps"]  # As 0.3.0 wrote it.
    path.write_text(json.dumps(fields))
    train_bigram(train_steps=10)
    assert rates == warming(100, 10)


def test_every_built_in_set_fits_its_warmup():
    sets = [registry.hparams_sets[name] for name in registry.hparams_sets.names()]
    built_in = [make() for make in sets if make.__module__.startswith("t2t_avsd.")]
    assert built_in and all(isinstance(each.warmup_steps, AtMost) for each in built_in)
