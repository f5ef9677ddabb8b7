import dataclasses

import pytest

from t2t_avsd import registry
from t2t_avsd.errors import UserError

BASE = registry.hparams_sets["question_guided_base"]()


def test_overrides_are_typed():
    hparams = BASE.override(" dropout=0, use_history=False,num_layers=2,attention=luong,")
    assert hparams == BASE.replace(dropout=0.0, use_history=False, num_layers=2, attention="luong")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hiden_size=8", "Did you mean 'hidden_size'"),
        ("attention=loung", "Did you mean 'luong'"),
        ("num_layers=1.5", "num_layers must be a whole number"),
        ("use_history=maybe", "must be true or false"),
        ("learning_rate=nan", "must be finite"),
        ("dropout=1", "dropout must be below 1"),
        ("hidden_size=7", "must be even"),
        ("dropout", "write name=value"),
        ("dropout=0,dropout=0.1", "twice"),
        ("learning_rate_decay=linear", "train_epochs must be set"),
    ],
)
def test_bad_overrides_are_named(text, message):
    with pytest.raises(UserError, match=message):
        BASE.override(text)


def test_hparams_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        BASE.dropout = 0.5


def test_the_fast_set_is_the_papers_network():
    fast = registry.hparams_sets["question_guided_fast"]()
    assert fast.replace(min_word_count=1).network() == BASE.network()
