import pytest

from t2t_avsd.asking.history import flat_history
from t2t_avsd.errors import UserError

FLAT = ["Who?", "A man.", "Why?", ""]


@pytest.mark.parametrize(
    "history",
    [
        FLAT,
        [("Who?", "A man."), ["Why?", ""]],
        zip(FLAT[::2], FLAT[1::2], strict=True),
        [{"question": "Who?", "answer": "A man."}, {"answer": "", "question": "Why?", "id": 2}],
        [{"role": r, "content": c} for r, c in zip(["user", "assistant"] * 2, FLAT, strict=True)],
    ],
)
def test_every_shape_gives_the_same_turns(history):
    assert flat_history(history) == FLAT


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("ab", "must be a list"),
        ({"question": "a", "answer": "b"}, "must be a list"),
        (None, "must be a list"),
        (["a"], "each with its answer"),
        ([{"question": "a"}], "Cannot read item 1"),
        ([("a", "b"), ("c", None)], "Cannot read item 2"),
        (["a", ("b", "c"), "d"], "Cannot read item 2"),
        ([{"role": "system", "content": "a"}], "role 'system', where 'user' is due"),
        ([{"role": "user", "content": "a"}] * 2, "role 'user', where 'assistant' is due"),
    ],
)
def test_any_other_is_refused(history, message):
    with pytest.raises(UserError, match=message):
        flat_history(history)
