import pytest

from t2t_avsd import registry
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.training.options import Schedule


@pytest.fixture
def ask(small_data, plugins, tmp_path, monkeypatch):
    """A request for the experiments that are given, which are registered as t0, t1..."""

    def request(*experiments, **fields):
        names = {f"t{n}": lambda each=each: each for n, each in enumerate(experiments)}
        monkeypatch.setattr(registry, "experiments", names)
        defaults = {"num_seeds": 1, "schedule": Schedule(False, 3), "metrics": ["bleu", "cider"]}
        return ExperimentRequest([*names], "custom", small_data, tmp_path, **defaults | fields)

    return request
