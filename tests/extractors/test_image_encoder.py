import json

import numpy as np
import pytest

from t2t_avsd import extractors
from t2t_avsd.errors import UserError

pytest.importorskip("keras_hub")
huggingface_hub = pytest.importorskip("huggingface_hub")
safetensors_numpy = pytest.importorskip("safetensors.numpy")

WIDTH, INNER, HEADS, PATCH, SIDE, LAYERS = 12, 20, 3, 4, 8, 2
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.5]


def write_siglip(folder, seed=0):
    """A small SigLIP with random weights, in transformers' layout."""
    pairs = {"embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH), "post_layernorm": (WIDTH,)}
    pairs |= {"head.attention.out_proj": (WIDTH, WIDTH), "head.layernorm": (WIDTH,)}
    layers = [f"encoder.layers.{index}" for index in range(LAYERS)]
    for name in layers:
        pairs |= {f"{name}.self_attn.{p}_proj": (WIDTH, WIDTH) for p in ("q", "k", "v", "out")}
        pairs |= {f"{name}.layer_norm{number}": (WIDTH,) for number in (1, 2)}
    for name in [*layers, "head"]:
        pairs |= {f"{name}.mlp.fc1": (INNER, WIDTH), f"{name}.mlp.fc2": (WIDTH, INNER)}
    shapes = {
        "embeddings.position_embedding.weight": ((SIDE // PATCH) ** 2, WIDTH),
        "head.probe": (1, 1, WIDTH),
        "head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "head.attention.in_proj_bias": (3 * WIDTH,),
    }
    for name, shape in pairs.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(seed)
    values = {name: np.float32(random.normal(0, 0.5, shape)) for name, shape in shapes.items()}
    safetensors_numpy.save_file(
        {f"vision_model.{name}": each for name, each in values.items()},
        folder / "model.safetensors",
    )
    vision = {"hidden_size": WIDTH, "intermediate_size": INNER, "patch_size": PATCH}
    vision |= {"num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
    size = {"height": SIDE, "width": SIDE}
    for name, fields in {
        "config": {"model_type": "siglip", "vision_config": vision},
        "preprocessor_config": {"size": size, "image_mean": MEAN, "image_std": DEVIATION},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(fields))
    return values


def numpy_siglip(values, picture):
    def linear(x, name):
        return x @ values[f"{name}.weight"].reshape(-1, x.shape[-1]).T + values[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * values[f"{name}.weight"] + values[f"{name}.bias"]

    def mlp(x, name):
        x = linear(x, f"{name}.mlp.fc1")
        x = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
        return linear(x, f"{name}.mlp.fc2")

    def attend(*projected):
        heads = []
        for q, k, v in zip(*(np.split(each, HEADS, 1) for each in projected), strict=True):
            weights = np.exp(q @ k.T / np.sqrt(WIDTH / HEADS))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        return np.hstack(heads)

    x = ((picture / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
    corners = range(0, SIDE, PATCH)
    x = np.array([x[:, i : i + PATCH, j : j + PATCH].ravel() for i in corners for j in corners])
    x = linear(x, "embeddings.patch_embedding") + values["embeddings.position_embedding.weight"]
    for index in range(LAYERS):
        name = f"encoder.layers.{index}"
        normed = norm(x, f"{name}.layer_norm1")
        context = attend(*(linear(normed, f"{name}.self_attn.{part}_proj") for part in "qkv"))
        x += linear(context, f"{name}.self_attn.out_proj")
        x += mlp(norm(x, f"{name}.layer_norm2"), name)
    x = np.vstack([values["head.probe"][0], norm(x, "post_layernorm")])
    x = x @ values["head.attention.in_proj_weight"].T + values["head.attention.in_proj_bias"]
    q, k, v = np.split(x, 3, 1)
    x = linear(attend(q[:1], k[1:], v[1:]), "head.attention.out_proj")
    return (x + mlp(norm(x, "head.layernorm"), "head"))[0]


def test_siglip_gives_the_features_of_its_equations(tmp_path):
    values = write_siglip(tmp_path)
    encoder = extractors.create("hf:me/SigLIP-tiny", tmp_path)
    assert (encoder.width, encoder.picture_size) == (WIDTH, (SIDE, SIDE))
    assert encoder.stream_name == "siglip_tiny"
    pictures = np.random.default_rng(1).integers(0, 256, (11, SIDE, SIDE, 3), np.uint8)
    expected = [numpy_siglip(values, picture) for picture in pictures]
    np.testing.assert_allclose(encoder.extract(pictures), expected, atol=1e-4)


def test_a_name_rebuilds_the_same_weights_or_nothing(tmp_path):
    write_siglip(tmp_path)
    name = extractors.create("hf://me/tiny", tmp_path).name
    assert name.startswith("hf:me/tiny@")
    assert extractors.create(name, tmp_path).name == name
    write_siglip(tmp_path, seed=1)
    with pytest.raises(UserError, match=f"not {name}"):
        extractors.create(name, tmp_path)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "bert"}', "not an encoder"),
        (
            "config.json",
            '{"model_type": "siglip", "vision_config": {"hidden_act": "relu"}}',
            "relu",
        ),
        ("preprocessor_config.json", "<html>", "Cannot load"),
        ("model.safetensors", "a pointer to a large file", "Cannot load"),
        ("model.safetensors", None, "model.safetensors is missing"),
    ],
)
def test_bad_files_are_refused(tmp_path, file, content, message):
    write_siglip(tmp_path)
    (tmp_path / file).unlink()
    if content:
        (tmp_path / file).write_text(content)
    with pytest.raises(UserError, match=message):
        extractors.create("hf:me/tiny", tmp_path)


def test_a_hub_that_is_out_of_reach_points_to_weights_dir(monkeypatch):
    def offline(model, name):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"Cannot fetch config\.json of me/tiny .* --weights_dir"):
        extractors.create("hf:me/tiny")


def test_pretrained_resnet50_gives_timms_features():
    try:
        huggingface_hub.hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"Hugging Face is out of reach: {error}")
    y, x = np.indices((224, 224))
    picture = np.stack([x, y * x // 64, (x // 16 + y // 16) % 2 * 255], -1).astype(np.uint8)
    [features] = extractors.create("hf:timm/resnet50.a1_in1k").extract([picture])
    # From timm 1.0.32, by `from_timm` in benchmarks/features_reference.py.
    largest = {276: 1.2837, 396: 1.2617, 82: 1.1894, 125: 1.1194, 100: 0.9419, 1748: 0.898}
    assert features.shape == (2048,)
    assert {index: features[index] for index in np.argsort(-features)[:6]} == pytest.approx(
        largest, abs=1e-3
    )
    assert features.sum() == pytest.approx(65.3391, rel=1e-4)
