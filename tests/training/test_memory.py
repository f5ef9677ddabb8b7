"""`benchmarks/largest_dialogues.py` measures the memory itself."""

import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.data.batching import collate, group, is_trained
from t2t_avsd.data.dialogue import Dialogue, Example, Turn
from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.models.kernels import attentive_lstm
from t2t_avsd.text.tokenizer import tokenize
from t2t_avsd.training.memory import affordable_batches, pass_budget
from tests.samples import examples, loss_and_gradients, small_model, two_stream_examples

pytestmark = pytest.mark.usefixtures("graphs_as_traced")


def video(rows):
    return np.zeros((rows, 1), np.float32)


@pytest.mark.parametrize(
    "tokens", [[(20, 20)] * 100, [(1, 499)] * 8, [(500, 500)] * 3 + [(5, 5)] * 97]
)
def test_the_largest_dialogues_are_trained_a_few_turns_at_a_time(tokens):
    turns = tuple(Turn("q " * q, ("a " * a,)) for q, a in tokens)
    example = Example(Dialogue("V", turns), {"rgb": video(10_000)})
    batches = list(affordable_batches([example], pass_budget(1024)))
    assert max(len(batch.answer) for batch in batches) <= len(turns) // 2
    sizes = np.concatenate([batch.turns.history_size for batch in batches])
    assert sizes.tolist() == list(range(0, 2 * len(turns), 2))
    assert len({id(batch.features) for batch in batches}) == 1


@pytest.mark.parametrize("batch_size", [1024, 8192])
def test_avsds_batches_stay_whole(real_data, batch_size):
    """Even though each has AVSD's longest video, in all three streams."""

    def tokens(dialogue):
        return sum(len(tokenize(f"{t.question} {t.answer}")) + 2 for t in dialogue.turns)

    dialogues = read_dialogues(real_data / "avsd/valid_set.json")
    for some in group(dialogues, tokens, batch_size):
        lengths = [1170] + [180] * (len(some) - 1)
        chosen = [
            Example(dialogue, {"rgb": video(rows), "flow": video(rows), "audio": video(rows // 6)})
            for dialogue, rows in zip(some, lengths, strict=True)
        ]
        assert len(list(affordable_batches(chosen, pass_budget(batch_size)))) == 1


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("question_guided_plus", "output_dropout=0,use_caption=true"),
        ("question_guided_lm", ""),
        ("hierarchical_attention", ""),
    ],
)
def test_the_passes_add_up_to_the_whole_batch(name, overrides):
    model = small_model(f"dropout=0,{overrides}", None, f"{name}_base", name)
    compute, sample = loss_and_gradients(model, [1, 2]), two_stream_examples()
    whole = tf.nest.flatten(compute(collate(sample, is_trained)))
    counts = []
    for budget in (1, 8_000, 20_000):
        passes = [tf.nest.flatten(compute(b)) for b in affordable_batches(sample, budget)]
        counts.append(len(passes))
        for expected, *parts in zip(whole, *passes, strict=True):
            np.testing.assert_allclose(tf.add_n(parts), expected, rtol=1e-3, atol=1e-4)
    assert 8 == counts[0] > counts[1] > counts[2] > 1


def test_a_tape_too_large_to_keep_is_computed_again_to_the_same_bits(monkeypatch):
    model, batch = small_model(), collate(examples(), is_trained)
    kept = loss_and_gradients(model, [1, 2])(batch)
    monkeypatch.setattr(attentive_lstm, "_MOST_TAPED_BLOCKS", 0)
    again = loss_and_gradients(model, [1, 2])(batch)
    for first, second in zip(*map(tf.nest.flatten, (kept, again)), strict=True):
        np.testing.assert_array_equal(first, second)
