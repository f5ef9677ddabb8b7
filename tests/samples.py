"""Small seeded dialogues, and models with seeded weights."""

import contextlib
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import batch_spec
from t2t_avsd.data.dialogue import Dialogue, Example, Stream, Turn
from t2t_avsd.data.dialogue_files import write_dialogues
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Compute
from t2t_avsd.text.pieces import Pieces
from t2t_avsd.text.vocabulary import RESERVED, Vocabulary

WORDS = [*RESERVED, *"abcdefghij"]
STREAMS = {"rgb": Stream("rgb", 5), "audio": Stream("audio", 3)}
NO_NOISE = "dropout=0,label_smoothing=0"
BUILT_IN_MODELS = [
    *("attentional_fusion", "hierarchical_attention", "modified_attentional_fusion"),
    *("multi_source_seq2seq", "naive_fusion", "question_guided", "question_guided_lm"),
    "question_guided_plus",
]


@contextlib.contextmanager
def registered(model_class):
    """For a while, so that tests of every registered model do not meet it."""
    with mock.patch.dict(registry.models._entries):
        registry.register_model(model_class)
        yield


def text(rng, most):
    """Its "z" is unknown."""
    return " ".join(rng.choice([*WORDS[2:], "z"], rng.integers(1, most + 1)))


def examples(seed=0, turns=(4, 1, 3), frames=(7, 1, 4), words=9, streams=("rgb",)):
    rng = np.random.default_rng(seed)
    return [
        Example(
            Dialogue(f"V{n}", tuple(Turn(text(rng, words), (text(rng, words),)) for _ in range(n))),
            {s: rng.normal(size=(rows, STREAMS[s].width)).astype(np.float32) for s in streams},
        )
        for n, rows in zip(turns, frames, strict=True)
    ]


def write_problem(folder, seed=0):
    """The files of a `custom` problem."""
    rng = np.random.default_rng(seed)
    for name in STREAMS:
        (folder / name).mkdir(parents=True)
    for split, size in {"train": 13, "valid": 3, "test": 2}.items():
        dialogues = []
        sizes = rng.integers(1, 5, (2, size))
        for number, example in enumerate(examples(rng, *sizes, words=6, streams=STREAMS)):
            video = f"{split}{number}"
            dialogues.append(Dialogue(video, example.dialogue.turns, text(rng, 5)))
            for name, frames in example.frames.items():
                np.save(folder / name / f"{video}.npy", frames)
        write_dialogues(dialogues, folder / f"{split}_set.json")


def small_settings(hparams_set, overrides):
    """Hparams and a vocabulary. A language model's are tiny, and need no pretrained file."""
    hparams = registry.hparams_sets[hparams_set]().replace(hidden_size=8).override(overrides)
    if not hasattr(hparams, "language_model"):
        return hparams, Vocabulary(WORDS)
    pieces = Pieces([*RESERVED, *(f"Ġ{word}" for word in [*WORDS[2:], "z"])])
    return hparams.replace(lm_layers=2, lm_width=16, lm_heads=2, lm_positions=64), pieces


def small_model(overrides="", compute=None, hparams_set="question_guided_base", name=None):
    """No weight is left at zero, so that every term of every equation counts."""
    hparams, vocabulary = small_settings(hparams_set, overrides)
    model_class = registry.models[name or "question_guided"]
    streams = model_class.choose_streams(hparams, STREAMS)
    model = model_class(hparams, vocabulary, streams, compute or Compute())
    rng, scale = np.random.default_rng(1), 1.5 / hparams.hidden_size**0.5
    weights = sorted(model.named_weights().items())
    model.write_weights({n: rng.normal(0, scale, w.shape) for n, w in weights}, "seeded")
    return model


def traced(model, function):
    """As the commands run it: one graph for batches of any shape."""
    return tf.function(function, [batch_spec(model.streams)], autograph=False)


def losses_of(model):
    """Each answer's loss and length, as in scoring."""
    return traced(model, lambda batch: model(batch, mode=Mode.BATCH))


def loss_and_gradients(model, seed=(0, 0)):
    """In training. With `NO_NOISE`, that loss is the equations' own."""

    def compute(batch):
        weights = {name: weight.value for name, weight in model.named_weights().items()}
        with tf.GradientTape() as tape:
            loss, _ = model.loss(batch, tf.constant(seed, tf.int64))
        return loss, tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(loss, weights))

    return traced(model, compute)


def check_slopes(model, batch, seed=4):
    """In training, each weight's gradient is the slope of the loss, which is returned.

    The seed's dropout must leave no ReLU at its corner, where the loss has two slopes.
    """
    compute = loss_and_gradients(model, [3, seed])
    loss, gradients = compute(batch)
    rng = np.random.default_rng(0)

    def measured(name, weight, direction, nudge):
        losses = []
        for sign in (1, -1):
            model.named_weights()[name].assign(weight + sign * nudge * direction)
            losses.append(float(compute(batch)[0]))
        model.named_weights()[name].assign(weight)
        return (losses[0] - losses[1]) / (2 * nudge)

    for name, weight in model.read_weights().items():
        direction = rng.normal(size=weight.shape) / np.sqrt(weight.size)
        slope = pytest.approx(np.vdot(gradients[name], direction), 5e-3, 2e-3)
        # In float32, a sharp curve needs a small nudge, and a large loss a large one.
        assert any(measured(name, weight, direction, n) == slope for n in (0.02, 0.01, 0.04)), name
    return float(loss)


def encoded_turns(model, batch):
    return traced(model, lambda b: model.encode_turns(model.encode_video(b.features), b.turns))(
        batch
    )


def step_through(model, batch, answers, encoded=None):
    """The search's view: log-probabilities [turns, steps, words], and the encoders' attention."""
    encoded = encoded or encoded_turns(model, batch)
    state, log_probs = encoded.state, []
    step = tf.function(model.step, autograph=False, reduce_retracing=True)
    for time in range(max(map(len, answers))):
        previous = [[[0, *ids][min(time, len(ids))]] for ids in answers]
        found, state = step(encoded.memory, state, tf.constant(previous), Mode.BATCH)
        log_probs.append(found)
    return np.stack(log_probs, 1), encoded.attention


def two_stream_examples():
    """With captions. The second stream is shorter, longer and missing, and then the first is."""
    sample = examples(turns=(3, 1, 2, 2), frames=(9,) * 4, words=4, streams=STREAMS)
    lengths, captions = [(7, 3), (2, 9), (4, 0), (0, 5)], ["a y b", "", "x x z", "c"]
    return [
        Example(
            replace(example.dialogue, caption=caption),
            {name: example.frames[name][:n] for name, n in zip(STREAMS, rows, strict=True)},
        )
        for example, rows, caption in zip(sample, lengths, captions, strict=True)
    ]
