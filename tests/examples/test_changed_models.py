"""The examples of docs/change_the_model.md."""

from pathlib import Path

import pytest

from t2t_avsd import registry
from t2t_avsd.contract import check_model
from t2t_avsd.hparams.question_guided import question_guided_tiny

pytestmark = pytest.mark.usefixtures("graphs_as_traced")

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["other_gate", "other_score", "history_transformer"])
def test_it_is_short_and_keeps_the_contract(name):
    assert len((EXAMPLES / name / "__init__.py").read_text().splitlines()) < 40
    registry.import_usr_dir(EXAMPLES / name)
    check_model(name, question_guided_tiny().replace(hidden_size=16, dropout=0.05))
