from dataclasses import replace
from types import SimpleNamespace

import pytest

from t2t_avsd import registry
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.statistics import SplitSize
from t2t_avsd.errors import UserError
from t2t_avsd.experiments.experiment import Row
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.experiments.plan import check_runs, folder_name, make_plans
from t2t_avsd.hparams.experiments import is_official


@pytest.fixture
def plan(small_data, tmp_path):
    def make(name, **fields):
        request = ExperimentRequest([name], "custom", small_data, tmp_path, **fields)
        [made] = make_plans(request, Dataset.open("custom", small_data))
        return made

    return make


@pytest.mark.parametrize(
    ("name", "rows", "split"),
    [
        ("table2", 10, "test"),
        ("table3", 4, "validation"),
        ("variants", 3, "validation"),
        ("search", 16, "validation"),
    ],
)
def test_every_row_of_the_paper_can_start_with_one_budget(plan, tmp_path, name, rows, split):
    made = plan(name, hparams="train_epochs=2")
    assert (len(made.systems), made.table.split, made.shows_published) == (rows, split, False)
    assert len({system.folder for system in made.systems}) == rows
    for system in made.systems:
        check_runs(system)
        assert system.hparams.train_epochs == 2
        assert [run.random_seed for run in system.runs] == [0, 1, 2, 3, 4]
    assert not any(tmp_path.iterdir())
    assert f"  {name}  " in registry.help_text()


def test_word_vectors_reach_only_the_row_that_needs_them(plan):
    assert any("needs --hparams=word_vectors" in note for note in plan("table2").table.notes)
    systems = plan("table2", hparams="word_vectors=glove.txt").systems
    given = [s.row.name for s in systems if getattr(s.hparams, "word_vectors", "")]
    assert (len(systems), given) == (11, ["Hierarchical Attention + word vectors"])


def test_hparams_fix_a_dimension_of_a_search(plan):
    systems = plan("search", hparams="hidden_size=8").systems
    assert [system.hparams.hidden_size for system in systems] == [8] * 8


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("table3", {"hparams": "gating=none"}, "would be the same system"),
        ("table2", {"hparams": "gating=none"}, r"Naive Fusion \(Single-turn\): Unknown hparam"),
        ("table3", {"hparams": "dropout=0,dropout=0.1"}, "twice"),
        ("table3", {"model": "naive_fusion"}, "for a search"),
        ("table3", {"leave_out": ["question_guided-bass"]}, "Did you mean 'question_guided-base'"),
        ("search", {"split": "test"}, "validation split alone"),
        ("search", {"metrics": ["cider"]}, "needs bleu"),
        ("tabel3", {}, "Did you mean 'table3'"),
    ],
)
def test_a_mistaken_request_is_refused(plan, name, fields, message):
    with pytest.raises(UserError, match=message):
        plan(name, **fields)


def test_a_rows_folder_is_one_plain_name():
    names = [folder_name(Row("", "m", "m_s", f"path=../{'a/' * 200}{end}")) for end in "xy"]
    assert names[0] != names[1]
    assert all("/" not in name and len(name) < 255 for name in names)


def test_the_official_data_are_known_by_table_1():
    splits = {
        "train": SplitSize(7659, 76_590, 1_450_754 + 153_180),
        "validation": SplitSize(732, 7340, 152_991),
        "test": SplitSize(733, 7330, 153_450),
    }

    def official(stream="i3d_rgb", **changes):
        train = replace(splits["train"], **changes)
        streams = {stream: Stream(stream, 2048)}
        return is_official(SimpleNamespace(splits=splits | {"train": train}, streams=streams))

    assert official()
    assert not official(dialogues=2225)
    assert not official(tokens=1_500_000)
    assert not official("resnet")
