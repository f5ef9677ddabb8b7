from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.data.batching import collate, is_trained
from t2t_avsd.data.dialogue import Turn
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Compute
from t2t_avsd.models.kernels.fused_decoder import FusedDecoder
from t2t_avsd.models.layers.tied_embedding import TiedEmbedding
from tests.paper_equations import PaperModel
from tests.samples import (
    NO_NOISE,
    WORDS,
    check_slopes,
    examples,
    loss_and_gradients,
    losses_of,
    small_model,
    step_through,
)

pytestmark = pytest.mark.usefixtures("graphs_as_traced")

VARIANTS = [
    "",
    "use_history=false",
    "token_summaries=false",
    "gating=none",
    "token_summaries=false,gating=none",
    "similarity=dot",
    "gating=before_summary",
    "attention=luong",
    "num_layers=2",
    "hidden_size=512",
]


def paper(model, weights=None):
    return PaperModel(weights or model.read_weights(), model.hparams, WORDS)


@pytest.mark.parametrize(
    ("variant", "kernels"),
    [
        *((variant, "cpu") for variant in VARIANTS),
        ("", "portable"),
        ("", "gpu"),
        ("", "plain"),
        ("num_layers=2,attention=luong", "plain"),
    ],
)
def test_a_batch_of_dialogues_gives_the_papers_equations(variant, kernels):
    model, sample = small_model(variant, Compute(kernels=kernels)), examples()
    expected = list(paper(model).turns(sample, "rgb"))
    batch = collate(sample, is_trained)

    log_probs, attention = step_through(model, batch, [ids for ids, *_ in expected])
    losses, lengths = losses_of(model)(batch)

    for turn, (ids, true_log_probs, true_attention) in enumerate(expected):
        np.testing.assert_allclose(log_probs[turn, : len(ids)], true_log_probs, atol=1e-4, rtol=0)
        true_loss = -true_log_probs[range(len(ids)), ids].sum()
        assert float(losses[turn]) == pytest.approx(true_loss, abs=1e-4)
        assert lengths[turn] == len(ids)
        assert attention.keys() == true_attention.keys()
        for name, weights in true_attention.items():
            real = tuple(map(slice, np.shape(weights)))
            np.testing.assert_allclose(attention[name][turn][real], weights, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("variant", "kernels"),
    [
        ("", "cpu"),
        ("attention=luong,num_layers=2,gating=before_summary", "cpu"),
        ("use_history=false,token_summaries=false", "cpu"),
        ("num_layers=2", "plain"),
    ],
)
def test_each_weights_gradient_is_the_slope_of_the_papers_loss(variant, kernels):
    model, sample = (
        small_model(f"{NO_NOISE},{variant}", Compute(kernels=kernels)),
        examples(turns=(3, 1, 2)),
    )
    _, gradients = loss_and_gradients(model)(collate(sample, is_trained))
    weights, rng, nudge = paper(model).w, np.random.default_rng(0), 1e-6
    for name, weight in weights.items():
        direction = rng.normal(size=weight.shape)
        up, down = (
            paper(model, weights | {name: weight + sign * nudge * direction}).loss(sample, "rgb")
            for sign in (1, -1)
        )
        slope = np.vdot(gradients[name], direction)
        assert slope == pytest.approx((up - down) / (2 * nudge), rel=1e-3, abs=1e-4), name


@pytest.mark.parametrize(
    ("variant", "kernels"), [("num_layers=2", "cpu"), ("attention=luong", "cpu"), ("", "plain")]
)
def test_with_dropout_and_smoothing_each_gradient_is_the_slope_of_that_loss(variant, kernels):
    model = small_model(variant, Compute(kernels=kernels))
    loss = check_slopes(model, collate(examples(), is_trained), seed=5)
    assert abs(loss - paper(model).loss(examples(), "rgb")) > 0.1


def test_the_fused_decoder_gives_the_plain_ones_gradients_and_stands_in_for_no_other():
    fused, plain = (small_model(NO_NOISE, Compute(kernels=k)) for k in ("cpu", "plain"))
    assert isinstance(fused.decoder.fastest(), FusedDecoder)
    assert plain.decoder.fastest() is plain.decoder
    batch = collate(examples(), is_trained)
    results = (tf.nest.flatten(loss_and_gradients(model)(batch)) for model in (fused, plain))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    fused.decoder.score.__class__ = type("Mine", (type(fused.decoder.score),), {})
    assert fused.decoder.fastest() is fused.decoder


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_is_close_to_float32(policy):
    batch = collate(examples(), is_trained)
    true_loss, true_gradients = loss_and_gradients(small_model(NO_NOISE))(batch)
    loss, gradients = loss_and_gradients(small_model(NO_NOISE, Compute(policy)))(batch)
    assert loss != true_loss and float(loss) == pytest.approx(float(true_loss), rel=0.01)
    for name, gradient in gradients.items():
        error = np.linalg.norm(gradient - true_gradients[name])
        assert gradient.dtype == tf.float32 and error < 0.1 * np.linalg.norm(true_gradients[name])


@pytest.mark.parametrize("kernels", ["cpu", "plain"])
def test_an_empty_history_and_one_frame_give_finite_gradients(kernels):
    model = small_model(compute=Compute(kernels=kernels))
    compute = loss_and_gradients(model, [1, 2])
    for frames in (1, 0):
        loss, gradients = compute(collate(examples(turns=[1], frames=[frames]), is_trained))
        assert all(np.isfinite(value).all() for value in [loss, *gradients.values()])
        assert np.any(gradients["history_backward_0/lstm_cell/kernel"])


def test_a_lone_turn_and_a_batch_score_a_large_vocabulary_alike():
    embedding = TiedEmbedding(words=10_001, width=8)
    embedding(tf.constant([0]))
    rng = np.random.default_rng(0)
    embedding.bias.assign(rng.normal(size=10_001))
    hidden = np.float32(rng.normal(size=(3, 8)))
    logits = hidden @ embedding.table.numpy().T + embedding.bias.numpy()
    for mode in (Mode.LONE_TURN, Mode.BATCH):
        np.testing.assert_allclose(embedding.logits(tf.constant(hidden), mode), logits, atol=1e-4)


def test_a_turn_without_an_answer_is_neither_a_target_nor_history():
    model, [example] = small_model(), examples(turns=[3], frames=[2])
    first, *others = example.dialogue.turns
    with_gap = replace(example.dialogue, turns=(first, Turn("a b"), *others))
    losses = losses_of(model)
    np.testing.assert_array_equal(
        losses(collate([replace(example, dialogue=with_gap)], is_trained)),
        losses(collate([example], is_trained)),
    )
