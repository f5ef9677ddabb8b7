"""The pretrained networks, against their equations in NumPy."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import regex
import tokenizers
from safetensors.numpy import save_file

from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.models.vlm import reader as reader_module
from t2t_avsd.models.vlm.prompt import END, Exchange, Patch, Prompter, Shot
from t2t_avsd.models.vlm.reader import Reader
from t2t_avsd.models.vlm.steering import evades
from t2t_avsd.models.vlm.text_encoder import TextEncoder
from t2t_avsd.pretrained.hub import ModelFiles
from tests import tiny_vlm

PICTURES = np.random.default_rng(0).integers(0, 256, (2, tiny_vlm.SIDE, tiny_vlm.SIDE, 3), np.uint8)
SHOTS = [Shot("video", 1.0), Shot("video", 65.0)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    return folder, tiny_vlm.write_reader(folder)


def new_reader(folder, precision="float32", **search):
    search = DecodeHParams(**{"beam_size": 1, "max_length": 5, **search})
    return Reader(ModelFiles("me/reader", folder, "--weights_dir"), precision, search)


@pytest.fixture(scope="module")
def reader(stored):
    return new_reader(stored[0])


def looker(reader):
    return lambda shots: [reader.see(PICTURES[SHOTS.index(shot)]) for shot in shots]


def prompt_of(reader, *exchanges):
    return Prompter(reader.tokenizer, reader.picture_encoder.tokens)(exchanges, 70)


def true_log_probs(values, prompt):
    seen = [tiny_vlm.picture_tokens(values, picture) for picture in PICTURES]
    table = values["model.text_model.embed_tokens.weight"]
    rows = [
        seen[SHOTS.index(t.shot)][t.number] if isinstance(t, Patch) else table[t] for t in prompt
    ]
    return tiny_vlm.next_log_probs(values, rows)


def log_probs(reader, prompt):
    logits = np.float64(reader.read(prompt, looker(reader))[0][0])
    return logits - np.logaddexp.reduce(logits)


def test_the_reader_gives_its_equations_from_any_cache(stored, reader, monkeypatch):
    monkeypatch.setattr(reader_module, "_TOKENS_AT_ONCE", 50)
    first = Exchange(SHOTS, "What is it?")
    for exchanges in [
        [first],
        [first],
        [first._replace(answer="A man."), Exchange([], "Why?")],
        [first._replace(question="What is he?")],
        [Exchange(SHOTS[::-1], "What is it?")],
    ]:
        prompt = prompt_of(reader, *exchanges)
        expected = true_log_probs(stored[1], prompt)
        np.testing.assert_allclose(log_probs(reader, prompt), expected, atol=1e-4)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_the_search_equals_a_slow_one(stored, beam_size):
    reader = new_reader(stored[0], beam_size=beam_size, alpha=0, min_length=4, max_length=4)
    prompt, end = prompt_of(reader, Exchange(SHOTS[:1], "Why?")), reader.tokenizer.special_ids[END]
    beams = [(0.0, [])]
    for _ in range(4):
        options = [
            (score + gain, [*ids, word])
            for score, ids in beams
            for word, gain in enumerate(true_log_probs(stored[1], prompt + ids))
            if word != end
        ]
        beams = sorted(options, reverse=True)[:beam_size]
    *_, draft = reader.write(prompt, looker(reader))
    assert draft.text == reader.tokenizer.decode(beams[0][1]).strip() and draft.is_cut
    assert draft.score == pytest.approx(beams[0][0], abs=1e-4)


def test_an_answers_likelihood_is_that_of_its_tokens_in_a_history(stored, reader, monkeypatch):
    monkeypatch.setattr(reader_module, "_ANSWERS_AT_ONCE", 3)
    asked, answers = Exchange(SHOTS[:1], "Who?"), ["A man.", "", "It is a big star", "No"]
    prompt = prompt_of(reader, asked)
    for answer, found in zip(answers, reader.weigh(prompt, looker(reader), answers), strict=True):
        whole = prompt_of(reader, asked._replace(answer=answer))
        places = range(len(prompt), len(whole))
        loss = -sum(true_log_probs(stored[1], whole[:n])[whole[n]] for n in places)
        assert found == (pytest.approx(loss, abs=1e-3), len(places))


def test_a_guessed_name_gives_way_to_a_description(reader):
    *_, draft = reader.write(prompt_of(reader, Exchange([], "Who?")), looker(reader), asks_who=True)
    assert draft.text.startswith("A ") and draft.text[2].islower()


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("The video", "not yet"),
        ("The video description does not specify", "yes"),
        ("The video does not show a dog.", "no"),
        ("It is not raining.", "no"),
        ("Yes", "no"),
    ],
)
def test_an_evasion_is_known_by_its_first_words(text, verdict):
    assert evades(text) == verdict


def test_an_evasive_answer_starts_again_unseen(reader, monkeypatch):
    prompt = prompt_of(reader, Exchange([], "Why?"))
    *_, plain = reader.write(prompt, looker(reader))
    evasion = regex.compile(regex.escape(plain.text[:-1]))
    monkeypatch.setattr("t2t_avsd.models.vlm.steering._EVASION", evasion)
    texts = [draft.text for draft in reader.write(prompt, looker(reader), may_decline=False)]
    assert not any(plain.text.startswith(text) for text in texts) and len(texts) > 3


def test_no_text_becomes_a_special_token(reader):
    special = set(reader.tokenizer.special_ids.values())
    hostile = " ".join(tiny_vlm.SPECIAL)

    def specials(text):
        prompt = prompt_of(reader, Exchange(SHOTS, text, text), Exchange([], text))
        return [token for token in prompt if token in special]

    assert specials(hostile) == specials("plain")
    assert reader.tokenizer.decode(reader.tokenizer.encode(hostile)) == hostile


def test_bfloat16_stays_close(stored, reader):
    narrow, prompt = new_reader(stored[0], "bfloat16"), prompt_of(reader, Exchange(SHOTS, "Why?"))
    assert narrow.language_model.head.kernel.dtype == "bfloat16"
    gap = np.abs(log_probs(narrow, prompt) - log_probs(reader, prompt))
    assert 0 < gap.mean() < 0.1


def test_a_model_in_shards_of_bfloat16_with_tied_embeddings_loads(stored, tmp_path):
    folder = shutil.copytree(stored[0], tmp_path / "copy")
    (folder / "model.safetensors").unlink()
    values = {
        n: v.astype(ml_dtypes.bfloat16) for n, v in stored[1].items() if n != "lm_head.weight"
    }
    shards = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(values)}
    for shard in set(shards.values()):
        save_file({name: v for name, v in values.items() if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    config = json.loads((folder / "config.json").read_text()) | {"tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))
    values = {name: np.float32(value) for name, value in values.items()}
    values["lm_head.weight"] = values["model.text_model.embed_tokens.weight"]
    reader = new_reader(folder)
    assert reader.picture_encoder.projection.kernel.dtype == "bfloat16"  # Which loses nothing here.
    prompt = prompt_of(reader, Exchange(SHOTS, "Why?"))
    np.testing.assert_allclose(log_probs(reader, prompt), true_log_probs(values, prompt), atol=1e-4)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "bert"}', "a bert model, and not a SmolVLM2"),
        ("config.json", '{"model_type": "smolvlm"}', "lack 'text_config'"),
        ("tokenizer.json", "<html>", "Cannot load"),
        ("model.safetensors", "a pointer to a large file", "Cannot load"),
    ],
)
def test_bad_files_are_refused(stored, tmp_path, file, content, message):
    folder = shutil.copytree(stored[0], tmp_path / "copy")
    (folder / file).write_text(content)
    with pytest.raises(UserError, match=message):
        new_reader(folder)


def test_the_text_tower_gives_its_equations(tmp_path):
    values = tiny_vlm.write_guide(tmp_path)
    encoder = TextEncoder(ModelFiles("me/guide", tmp_path, "--weights_dir"), "float32")
    tokenizer = tokenizers.Tokenizer.from_file(tmp_path / "tokenizer.json").compile()
    for text in ("a video", "x" * 100):
        ids = tokenizer.encode(text).ids[: tiny_vlm.TEXT_LENGTH - 1]
        ids += [tokenizer.token_to_id("</s>")] * (tiny_vlm.TEXT_LENGTH - len(ids))
        expected = tiny_vlm.Tower(values, "text_model").text(ids)
        np.testing.assert_allclose(encoder.encode(text.upper()), expected, atol=1e-4)
