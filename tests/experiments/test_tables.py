"""From answers that are written here, so that the right table is known."""

import csv
import statistics
from dataclasses import replace

import pytest

from t2t_avsd import registry
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue_files import write_dialogues
from t2t_avsd.experiments.experiment import Row, Search, Table
from t2t_avsd.experiments.folder import answers_path
from t2t_avsd.experiments.markup import Grid, as_csv, as_latex, as_markdown
from t2t_avsd.experiments.plan import make_plans
from t2t_avsd.experiments.results import measure
from t2t_avsd.experiments.significance import welch_p_value
from t2t_avsd.experiments.tables import write_tables


@pytest.fixture
def tabulate(ask, toy_data):
    """`wrong` gives, for each row and seed, how many of the 150 dialogues get useless answers."""

    def write(experiment, wrong, **fields):
        request = ask(experiment, num_seeds=len(wrong[0]), **fields)
        request = replace(request, problem="toy", data_dir=toy_data)
        dataset = Dataset.open("toy", toy_data)
        [plan] = make_plans(request, dataset)
        for system, counts in zip(plan.systems, wrong, strict=True):
            for run, count in zip(system.runs, counts, strict=True):
                dialogues = dataset.dialogues(plan.table.split)
                dialogues[:count] = [
                    replace(d, turns=tuple(replace(turn, answers=("no",)) for turn in d.turns))
                    for d in dialogues[:count]
                ]
                write_dialogues(dialogues, answers_path(run.output_dir, plan.table.split))
        path = write_tables(plan, measure(plan, dataset, request), request)
        with path.with_suffix(".csv").open() as file:
            return path.read_text(), list(csv.DictReader(file))

    return write


def rouge_table(*names, **fields):
    """Each name is GROUP/NAME."""
    rows = [
        Row(name, "bigram", "bigram_base", f"warmup_steps={n}", group, published={"ROUGE_L": "1.5"})
        for n, (group, name) in enumerate(name.split("/") for name in names)
    ]
    return Table("T", rows, scores=["ROUGE_L"], **fields)


def test_seeds_give_a_mean_a_deviation_and_a_test(tabulate, toy_data):
    wrong = [(0, 3, 6), (70, 75, 80), (1, 2, 7)]
    text, rows = tabulate(rouge_table("/A", "/B", "/C"), wrong, metrics=())
    turns = [len(d.turns) for d in Dataset.open("toy", toy_data).dialogues("validation")]
    right = [100 * sum(turns[count:]) / sum(turns) for count in wrong[1]]
    assert f"{statistics.mean(right):.2f} ± {statistics.stdev(right):.2f} (−)" in text
    assert [row["significant"] for row in rows] == ["False", "True", "False"]
    assert "Welch" in text and "bootstrap" not in text


def test_one_seed_is_bootstrapped_against_its_own_group(tabulate):
    table = rouge_table("G/A", "G/Ours", "H/A", "H/Ours", versus="Ours")
    text, rows = tabulate(table, [[0], [75], [100], [76]], metrics=())
    assert [float(row["difference"]) > 0 for row in rows] == [True, False, False, False]
    assert [row["significant"] for row in rows] == ["True", "False", "True", "False"]
    assert float(rows[1]["low"]) < float(rows[1]["mean"]) < float(rows[1]["high"])
    assert "paired bootstrap" in text and "Ours in the same group" in text


@pytest.mark.parametrize(
    ("official", "split", "shown"),
    [(True, None, True), (False, None, False), (True, "test", False)],
)
def test_published_figures_stand_only_beside_their_own_data(tabulate, official, split, shown):
    table = rouge_table("/A", is_published_on=lambda _: official)
    text, [row] = tabulate(table, [[0]], metrics=(), split=split)
    assert ("A, published" in text) == (row["published"] == "1.5") == shown


def test_a_search_ranks_by_validation_bleu_and_follows_new_answers(tabulate, monkeypatch):
    monkeypatch.setattr(registry, "hparams_ranges", {"r": lambda: {"dropout": [0.1, 0.2, 0.3]}})
    for wrong, order in [([[50], [10], [90]], "213"), ([[50], [90], [10]], "312")]:
        text, rows = tabulate(Search("bigram", "bigram_base", "r"), wrong, metrics=["bleu"])
        assert [row["system"] for row in rows] == [f"dropout=0.{digit}" for digit in order]
        assert f"--hparams=dropout=0.{order[0]}" in text
        assert {row["split"] for row in rows} == {"validation"}


def test_welchs_test_is_scipys():
    stats = pytest.importorskip("scipy.stats")
    first = [10.9, 11.1, 10.8, 11.0, 10.7]
    for second in ([10.4, 10.9, 10.1, 10.6, 10.5], [10.9, 11.3], [3.0, 3.1, 3.2]):
        expected = stats.ttest_ind(first, second, equal_var=False).pvalue
        assert welch_p_value(first, second) == pytest.approx(expected, rel=1e-6)
    assert (welch_p_value([1, 1], [1, 1]), welch_p_value([1, 1], [2, 2])) == (1, 0)


MARKED_UP = r"a|b <i>x</i> *y* _z_ [l](u) `c` &amp; ~~s~~ \x $m$ 5% #1 {} ^ a_b"


def test_text_stays_text_in_markdown():
    from markdown_it import MarkdownIt

    grid = Grid(MARKED_UP, ["System", "Score"], {"": [[MARKED_UP, "1\n2"]]})
    tokens = MarkdownIt("js-default").parse(as_markdown(MARKED_UP, [grid], [MARKED_UP]))
    inline = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
    texts = [MARKED_UP, MARKED_UP, "System", "Score", MARKED_UP, "1 2", MARKED_UP]
    assert inline == [[("text", text)] for text in texts]


def test_text_stays_text_in_latex_and_csv():
    latex = as_latex("T", [Grid("", ["System"], {"": [[r"[a] \input{b}_c & 5% $ --d"]]})], [])
    assert r"{[}a{]} \textbackslash{}input\{b\}\_c \& 5\% \$ -{}-d \\" in latex.splitlines()
    [row] = csv.reader([as_csv([["=1+1", "-TokSumm", 'a,"b"', -1.5]])])
    assert row == ["'=1+1", "'-TokSumm", 'a,"b"', "-1.5"]
