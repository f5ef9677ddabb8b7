import gzip

import numpy as np
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.runs.run import Run
from t2t_avsd.text.word_vectors import as_embeddings, read_word_vectors
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.trainer import train

WORDS = ["<eos>", "the", "café", "at", "paris", "0.5", "absent"]
GLOVE = """The 9 9 9
the 1 2 3
THE 8 8 8
\u00a0 0.5 7 7
at name@domain.com 6 6 6
at -1 2e-1 0
Paris 4 5 6
PARIS 5 5 5
café 0 0 1
the 3 3 3
. . . 2 2 2
"""


def read(tmp_path, content):
    path = tmp_path / "vectors.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    ids, vectors = read_word_vectors(path, WORDS)
    return dict(zip([WORDS[i] for i in ids], vectors.tolist(), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "11 3\n" + GLOVE.replace("\n", " \n"),
        "\ufeff11 3\r\n" + GLOVE.replace("\n", "\r\n") + "\r\n",
        GLOVE.replace(" ", "\t").rstrip(),
    ],
    ids=["glove", "fasttext", "windows", "tabs"],
)
def test_each_word_takes_its_own_entry_or_else_the_first_with_capitals(tmp_path, content):
    expected = {"the": [1, 2, 3], "at": [-1, 0.2, 0], "paris": [4, 5, 6], "café": [0, 0, 1]}
    assert read(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        ("dog 1 2\n", "none of the training split's words"),
        ("3 2\nthe 1 2\n", "cut short: it has 1 of its 3 words"),
        ("the 1 2\ndog 1", "Line 2 .* 2 numbers"),
        ("dog 1 2\nthe 1 2 3\ncat 1 2\n", "Line 2 .* 2 numbers"),
        ("dog 1 2\nthe 1 nan\ncat 1 2\n", "Line 2 .* 2 numbers"),
        ("the,1,2\n", "Line 1 .* its numbers"),
        (b"1 2\ndog " + np.float32([1, 2]).tobytes(), "Line 2 .* GloVe's .txt"),
        (gzip.compress(GLOVE.encode(), mtime=0), "unzipped"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("rank", "given", "width"), [(3, 3, 8), (4, 20, 4)])
def test_embeddings_keep_the_vectors_dot_products_up_to_one_scale(rank, given, width):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, rank)) @ rng.normal(size=(rank, given))
    rows, products = as_embeddings(vectors, width), vectors @ vectors.T
    assert rows.shape == (30, width)
    np.testing.assert_allclose(rows @ rows.T, products / products.diagonal().mean(), atol=1e-9)


@pytest.mark.slow
def test_only_a_new_run_reads_the_file(small_data, tmp_path):
    path, folder = tmp_path / "vectors.vec", tmp_path / "run"
    hparams = f"hidden_size=4,use_history=false,learning_rate=0,word_vectors={path}"
    names = "custom", "hierarchical_attention", "hierarchical_attention_base"
    request, schedule = RunRequest(folder, *names, hparams, small_data), Schedule(False, 1)
    with pytest.raises(UserError, match=r"Cannot read the word vectors in .*vectors\.vec"):
        train(request, schedule)

    path.write_text("a 2 0 0\nb 0 0 2\n")
    train(request, schedule)
    path.unlink()
    assert train(request, schedule).progress.step == 1
    run = Run.open(folder)
    table = run.answerer().model.read_weights()["embedding/table"]
    rows = table[[run.vocabulary.words.index(word) for word in "ab"]]
    np.testing.assert_allclose(rows @ rows.T, np.eye(2), atol=1e-6)
