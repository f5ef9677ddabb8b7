import json
import shutil

import numpy as np
import pytest

import t2t_avsd
from t2t_avsd import registry
from t2t_avsd.data.batching import collate, is_trained
from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.model import Compute
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.setup import requested_run
from t2t_avsd.training.trainer import train
from tests.beyond_equations import LanguageModel
from tests.byte_pairs import write_tokenizer
from tests.samples import (
    STREAMS,
    check_slopes,
    losses_of,
    step_through,
    two_stream_examples,
)

pytestmark = pytest.mark.usefixtures("graphs_as_traced")


pytest.importorskip("keras_hub")
safetensors_numpy = pytest.importorskip("safetensors.numpy")

NAME, END = "question_guided_lm", "<|endoftext|>"
WIDTH, POSITIONS = 12, 100


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """A small GPT-2 with random weights, in transformers' layout. " a" to " e" are one piece."""
    folder = tmp_path_factory.mktemp("gpt2")
    tokenizer = write_tokenizer(folder, " a b c d e A", [END])
    size = tokenizer.get_vocab_size()
    shapes = {"wte.weight": (size, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    layers = {"ln_f": (WIDTH,)}
    for block in ("h.0", "h.1"):
        layers |= {f"{block}.ln_1": (WIDTH,), f"{block}.ln_2": (WIDTH,)}
        factors = {
            "attn.c_attn": (1, 3),
            "attn.c_proj": (1, 1),
            "mlp.c_fc": (1, 4),
            "mlp.c_proj": (4, 1),
        }
        layers |= {f"{block}.{name}": (m * WIDTH, n * WIDTH) for name, (m, n) in factors.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    values = {name: np.float32(rng.normal(0, 0.4, shape)) for name, shape in shapes.items()}
    safetensors_numpy.save_file(values, folder / "model.safetensors")
    config = {"model_type": "gpt2", "vocab_size": size, "n_layer": 2, "n_head": 3, "n_embd": WIDTH}
    config |= {"n_positions": POSITIONS, "resid_pdrop": 0.1}
    (folder / "config.json").write_text(json.dumps(config))
    return folder, values, tokenizer


def new_model(folder):
    overrides = f"language_model={folder},hidden_size=8,use_caption=true,label_smoothing=0.1"
    hparams = registry.hparams_sets[f"{NAME}_base"]().override(overrides).completed()
    vocabulary = registry.models[NAME].new_vocabulary(hparams, {"a": 1})
    model = registry.models[NAME](hparams, vocabulary, list(STREAMS.values()), Compute())
    rng = np.random.default_rng(1)
    weights = sorted(model.named_weights().items())
    model.write_weights({name: rng.normal(0, 0.4, w.shape) for name, w in weights}, "seeded")
    model.initialize()
    return model


@pytest.fixture(scope="module")
def model(gpt2):
    return new_model(gpt2[0])


def test_one_pass_and_cached_steps_both_give_gpt2_a_turn_at_a_time(gpt2, model):
    _, values, tokenizer = gpt2
    sample = two_stream_examples()
    kept = list(map(tokenizer.token_to_id, [END, END, *model.vocabulary.words[2:]]))
    assert tokenizer.token_to_id("ĠA") not in kept

    def cut(word):
        return kept[:1] if word == "<eos>" else tokenizer.encode(f" {word}").ids

    truth = LanguageModel(model.read_weights(), model.hparams, values, cut, kept)
    expected, batch = list(truth.answers(sample)), collate(sample, is_trained)

    log_probs, attention = step_through(model, batch, [ids for ids, *_ in expected])
    losses, lengths = losses_of(model)(batch)

    for turn, (ids, true, looked) in enumerate(expected):
        np.testing.assert_allclose(log_probs[turn, : len(ids)], true, atol=1e-4, rtol=0)
        assert float(losses[turn]) == pytest.approx(-true[range(len(ids)), ids].sum(), abs=1e-4)
        assert lengths[turn] == len(ids)
        if len(sample[int(batch.turns.dialogue[turn])].frames["rgb"]):
            found = attention["frames"][turn, : len(looked), : len(looked[0])]
            np.testing.assert_allclose(found, looked, atol=1e-4)


def test_each_gradient_is_the_slope_of_the_training_loss(model):
    check_slopes(model, collate(two_stream_examples()[1:3], is_trained))


def test_a_dialogue_that_is_too_long_is_refused_by_name(model):
    fits, over = (Turn("a", ("b " * words,)) for words in (POSITIONS - 4, POSITIONS - 3))
    with pytest.raises(UserError, match=rf"have more: B \({POSITIONS + 1}\)\.$"):
        model.check([Dialogue("A", (fits,)), Dialogue("B", (over,))])


def test_a_size_that_is_not_the_pretrained_one_is_refused(gpt2):
    hparams = registry.hparams_sets[f"{NAME}_base"]().replace(language_model=str(gpt2[0]))
    with pytest.raises(UserError, match="lm_layers must be the model's 2, not 3"):
        hparams.replace(lm_layers=3).completed()


def request(gpt2_folder, data, run):
    names = "custom", NAME, f"{NAME}_base"
    return RunRequest(run, *names, f"language_model={gpt2_folder},hidden_size=8,stream=rgb", data)


def test_a_run_needs_the_pretrained_files_only_to_start(gpt2, small_data, tmp_path):
    copy = shutil.copytree(gpt2[0], tmp_path / "gpt2")
    train(request(copy, small_data, tmp_path / "run"), Schedule(False, 1))
    shutil.rmtree(copy)
    resumed, _ = requested_run(request(copy, small_data, tmp_path / "run"))
    assert resumed.hparams.lm_width == WIDTH

    chat = t2t_avsd.load(tmp_path / "run", "max_length=3").open(np.ones((4, 5)))
    assert chat.ask("Hi, a b?").question_tokens == ["hi", ",", "a", "b", "?", "<eos>"]
    with pytest.raises(UserError, match=f"language model's limit of {POSITIONS} word pieces"):
        chat.ask("a " * POSITIONS)
    assert len(chat.history) == 2


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "llama"}', "not a GPT-2: its model_type is 'llama'"),
        ("config.json", '{"model_type": "gpt2"}', "gives no n_layer"),
        ("vocab.json", '{"[CLS]": 0}', "does not have GPT-2's tokeniser"),
        ("vocab.json", "<html>", "Cannot load"),
        ("model.safetensors", "a pointer to a large file", "Cannot load"),
    ],
)
def test_bad_files_are_refused(gpt2, tmp_path, file, content, message):
    copy = shutil.copytree(gpt2[0], tmp_path / "gpt2")
    (copy / file).write_text(content)
    with pytest.raises(UserError, match=message):
        new_model(copy)
