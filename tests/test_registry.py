import pytest

from t2t_avsd import registry
from t2t_avsd.errors import UserError


def test_names_are_snake_case_and_unique():
    things = registry.Registry("thing", "json")
    entry = things.register(type("LSTMSeq2seqAttention", (), {}))
    assert things["lstm_seq2seq_attention"] is entry
    with pytest.raises(UserError, match="is in both"):
        things.register("lstm_seq2seq_attention")(print)
    with pytest.raises(UserError, match="Did you mean 'lstm_seq2seq_attention'"):
        things["lstm_attention"]


def test_a_users_folder_needs_an_init_and_a_name_of_its_own(tmp_path):
    (tmp_path / "json").mkdir()
    with pytest.raises(UserError, match=r"__init__\.py is missing"):
        registry.import_usr_dir(tmp_path / "json")
    (tmp_path / "json/__init__.py").touch()
    with pytest.raises(UserError, match="rename it"):
        registry.import_usr_dir(tmp_path / "json")
