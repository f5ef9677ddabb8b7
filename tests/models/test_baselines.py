"""Each comparison system against its equations in NumPy, one turn and one frame at a time."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from t2t_avsd import registry
from t2t_avsd.data.batching import collate, is_trained
from t2t_avsd.errors import UserError
from tests.paper_equations import PaperModel, lstm_step, softmax, weighted_sum
from tests.samples import (
    BUILT_IN_MODELS,
    NO_NOISE,
    STREAMS,
    WORDS,
    examples,
    loss_and_gradients,
    small_model,
    traced,
)

pytestmark = pytest.mark.usefixtures("graphs_as_traced")


def relu(x):
    return np.maximum(x, 0)


class Baseline(PaperModel):
    """The decoder is the paper's. `encode` takes a whole example in place of its frames."""

    def __init__(self, name, weights, hparams):
        super().__init__(weights, SimpleNamespace(**hparams.as_dict(), attention="bahdanau"), WORDS)
        self.name = name

    def lstm(self, name, inputs, layers=None):
        for layer in range(layers or self.hparams.num_layers):
            cell, states = f"{name}_{layer}/lstm_cell", [(np.zeros(self.d),) * 2]
            for x in inputs:
                h, c = states[-1]
                gates = self.linear(cell, x) + h @ self.w[f"{cell}/recurrent_kernel"]
                states.append(lstm_step(gates, c))
            inputs = [h for h, _ in states[1:]]
        return inputs

    def read(self, name, *texts):
        return self.lstm(name, self.embed([i for text in texts for i in self.ids(text)]))

    def results(self, sample):
        return list(self.turns([replace(e, frames={"all": e}) for e in sample], "all"))

    def prior(self, ids):
        table = self.w["prior_embedding/table"]
        states = self.lstm("prior_lstm", table[[0, *ids[:-1]]] * np.sqrt(self.d), 1)
        return np.log([softmax(table @ h + self.w["prior_embedding/bias"]) for h in states])


class MultiSource(Baseline):
    def encode(self, example, question, history):
        frames = [self.linear("projection_linear", frame) for frame in example.frames["rgb"]]
        tokens, state = self.bilstm("question", self.embed(self.ids(question)))
        video = self.bilstm("frames_lstm", frames)[0] if frames else [np.zeros(self.d)]
        memories = {"question": tokens, "video": video}
        if self.hparams.use_history:
            said = [i for utterance in ["", *history] for i in self.ids(utterance)]
            memories["history"], _ = self.bilstm("history", self.embed(said))
        return memories, state, {"frames": [1 / len(frames) for _ in frames]}


class Fusion(Baseline):
    def attend(self, *_):
        return [1.0]  # The same context at every step.

    def look(self, name, query, items):
        q, scores = self.linear(f"{name}_query", query), []
        for key in (self.linear(f"{name}_keys", item) for item in items):
            if self.name == "hierarchical_attention":
                joined = relu(self.linear(f"{name}_hidden", relu(q) * relu(key)))
            else:
                joined = np.tanh(q + key)
            scores.append(joined @ self.w[f"{name}/scorer"][:, 0])
        return softmax(scores), weighted_sum(softmax(scores), items)

    def fuse(self, query, summaries):
        d = [self.linear(f"fusion_{k}", c) for k, c in summaries.items()]
        if self.name == "hierarchical_attention":
            return np.prod([np.ones(self.d), *map(relu, d)], 0)
        if self.name == "naive_fusion" or not d:
            return sum(d, np.zeros(self.d))
        q = query @ self.w["fusion_query/kernel"]
        keys = [self.linear(f"fusion_{k}_keys", c) for k, c in summaries.items()]
        return weighted_sum(softmax([self.w["fusion/scorer"][0] @ np.tanh(q + k) for k in keys]), d)

    def encode(self, example, question, history):
        states = self.read("question", question)
        contexts = [states[-1]]
        if self.name == "hierarchical_attention":
            hidden = relu(self.linear("glimpses_hidden", np.array(states)))
            scores = hidden @ self.w["glimpses_scores/kernel"]
            contexts = [weighted_sum(softmax(glimpse), states) for glimpse in scores.T]
        query = np.concatenate(contexts)
        if getattr(self.hparams, "use_caption", False):
            caption = self.read("caption", example.dialogue.caption)
            contexts.append(self.look("captions", query, caption)[1])
        if self.hparams.use_history:
            pairs = [("", ""), *zip(history[::2], history[1::2], strict=True)]
            vectors = [self.read("history_words", *pair)[-1] for pair in pairs]
            contexts.append(self.lstm("history_pairs", vectors, 1)[-1])
        if self.name == "modified_attentional_fusion":
            query = np.concatenate(contexts)

        weights, summaries = {0: []}, {}
        for k, frames in enumerate(example.frames.values()):
            if len(frames):
                projected = np.tanh(self.linear(f"stream_{k}_linear", frames))
                weights[k], summaries[k] = self.look(f"time_{k}", query, projected)
        contexts.append(np.tanh(self.fuse(query, summaries)))
        state = [(np.zeros(self.d),) * 2] * self.hparams.num_layers
        return {n: [c] for n, c in enumerate(contexts)}, state, {"frames": weights[0]}


def dialogues(model):
    """Both streams, at lengths of their own; each one alone; and neither."""
    sample = examples(turns=(3, 1, 2, 1), frames=(5, 4, 3, 2), words=4, streams=STREAMS)
    lengths = {"rgb": (5, 0, 3, 0), "audio": (2, 4, 0, 0)}
    return [
        replace(
            example,
            dialogue=replace(example.dialogue, caption="c a b d"[: 2 * n]),
            frames={s.name: example.frames[s.name][: lengths[s.name][n]] for s in model.streams},
        )
        for n, example in enumerate(sample)
    ]


def equations(name, model, weights):
    return (MultiSource if "seq2seq" in name else Fusion)(name, weights, model.hparams)


def assert_is_slope(gradients, loss_of, weights, names):
    """Along one random direction in the named weights."""
    rng, nudge = np.random.default_rng(0), 1e-6
    direction = {name: rng.normal(size=weights[name].shape) for name in names}
    up, down = (
        loss_of(weights | {n: np.float64(weights[n]) + sign * nudge * direction[n] for n in names})
        for sign in (1, -1)
    )
    slope = sum(np.vdot(gradients[name], direction[name]) for name in names)
    assert slope == pytest.approx((up - down) / (2 * nudge), rel=1e-3, abs=1e-3)


def negative_log_likelihood(results):
    return -sum(log_probs[range(len(ids)), ids].sum() for ids, log_probs, _ in results)


@pytest.mark.parametrize(
    ("name", "variant", "overrides"),
    [
        ("naive_fusion", "single_turn", "num_layers=2"),
        ("attentional_fusion", "base", ""),
        ("hierarchical_attention", "base", "use_caption=true"),
        ("multi_source_seq2seq", "base", ""),
    ],
)
def test_loss_gradient_and_attention_are_those_of_the_equations(name, variant, overrides):
    model = small_model(f"{NO_NOISE},{overrides}", hparams_set=f"{name}_{variant}", name=name)
    sample, weights = dialogues(model), model.read_weights()
    batch = collate(sample, is_trained)

    def loss_of(weights):
        return negative_log_likelihood(equations(name, model, weights).results(sample))

    loss, gradients = loss_and_gradients(model)(batch)
    assert float(loss) == pytest.approx(loss_of(weights), abs=1e-4)
    assert_is_slope(gradients, loss_of, weights, weights)

    encode = traced(model, lambda b: model.encode_turns(model.encode_video(b.features), b.turns))
    expected = equations(name, model, weights).results(sample)
    for found, (*_, true) in zip(encode(batch).attention["frames"], expected, strict=True):
        for token in found[:2]:
            np.testing.assert_allclose(token[: len(true["frames"])], true["frames"], atol=1e-5)


def test_mmi_trains_the_decoder_against_the_prior_and_the_prior_by_itself():
    name = "modified_attentional_fusion"
    model = small_model(NO_NOISE, hparams_set=f"{name}_mmi", name=name)
    sample, weights = dialogues(model), model.read_weights()

    def mmi(weights):
        system, total = equations(name, model, weights), 0.0
        for ids, log_probs, _ in system.results(sample):
            joint = np.exp(log_probs) * np.exp(system.prior(ids)) ** model.hparams.mmi_weight
            total -= np.log(joint[range(len(ids)), ids] / joint.sum(1)).sum()
        return total

    def prior_loss(weights):
        system = equations(name, model, weights)
        answers = [system.ids(turn.answer) for e in sample for turn in e.dialogue.turns]
        return negative_log_likelihood((ids, system.prior(ids), None) for ids in answers)

    loss, gradients = loss_and_gradients(model, [1, 2])(collate(sample, is_trained))
    assert float(loss) == pytest.approx(mmi(weights), abs=1e-4)
    of_prior = [name for name in weights if name.startswith("prior")]
    assert_is_slope(gradients, mmi, weights, [name for name in weights if name not in of_prior])
    assert_is_slope(gradients, prior_loss, weights, of_prior)


@pytest.mark.parametrize("hparams_set", registry.hparams_sets.names())
def test_every_set_builds_its_model_and_names_the_weights_for_a_warm_start(hparams_set):
    hparams_class = type(registry.hparams_sets[hparams_set]())
    [name] = [n for n in BUILT_IN_MODELS if registry.models[n].hparams_class is hparams_class]
    model = small_model(hparams_set=hparams_set, name=name)
    shapes = {name: tuple(weight.shape) for name, weight in model.named_weights().items()}
    words = model.vocabulary.size
    assert set(model.paths_in(model.word_layers)) == {n for n in shapes if shapes[n][0] == words}
    kernels = [
        shapes[name][0] for name in model.paths_in(model.feature_layers) if name.endswith("kernel")
    ]
    assert kernels == [stream.width for stream in model.streams]


def test_a_fusion_model_reads_every_stream_or_those_named():
    def chosen(stream):
        hparams = registry.hparams_sets["naive_fusion_base"]().replace(stream=stream)
        return [s.name for s in registry.models["naive_fusion"].choose_streams(hparams, STREAMS)]

    assert chosen("") == ["rgb", "audio"]
    assert chosen("audio") == ["audio"]
    assert chosen("audio + rgb") == ["audio", "rgb"]
    with pytest.raises(UserError, match="Did you mean 'audio'"):
        chosen("rgb+adio")
