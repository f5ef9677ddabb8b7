"""A small SmolVLM2 and SigLIP with random weights, as the hub stores them, and their equations."""

import json

import numpy as np
from safetensors.numpy import save_file

import t2t_avsd
from tests.byte_pairs import write_tokenizer

READER, GUIDE = "me/reader", "me/guide"
SPECIAL = ["<|im_start|>", "<global-img>", "<fake_token_around_image>", "<image>"]
SPECIAL += ["<end_of_utterance>", "</s>"]
WIDTH, INNER, HEADS, LAYERS, PATCH = 12, 20, 3, 2, 4  # Of every SigLIP tower.
LLAMA = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 6}
LLAMA |= {"num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 500}
TOWER = {"num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
SIDE, SCALE, TEXT_LENGTH = 18, 2, 16  # As in the largest reader, the patches leave a margin.
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.5]


def write_weights_dir(folder, positions=4096):
    """Returns the reader's tensors and the guide's."""
    return write_reader(folder / READER, positions), write_guide(folder / GUIDE)


def load(weights_dir, hparams="", decode_hparams="max_length=6"):
    hparams = f"guide={GUIDE},{hparams}"
    return t2t_avsd.load(f"hf:{READER}", decode_hparams, weights_dir=weights_dir, hparams=hparams)


def write_reader(folder, positions=4096):
    words, width = _write_tokenizer(folder), LLAMA["hidden_size"]
    queries, keys = (
        LLAMA[f"num_{n}_heads"] * LLAMA["head_dim"] for n in ("attention", "key_value")
    )
    shapes = {"embed_tokens": (words, width), "norm": (width,)}
    for name in (f"layers.{number}" for number in range(LLAMA["num_hidden_layers"])):
        parts = {"self_attn.q_proj": (queries, width), "self_attn.o_proj": (width, queries)}
        parts |= {f"self_attn.{part}_proj": (keys, width) for part in "kv"}
        parts |= {f"mlp.{part}_proj": (INNER, width) for part in ("gate", "up")}
        parts |= {"mlp.down_proj": (width, INNER), "input_layernorm": (width,)}
        parts |= {"post_attention_layernorm": (width,)}
        shapes |= {f"{name}.{part}": shape for part, shape in parts.items()}
    shapes = {f"model.text_model.{name}.weight": shape for name, shape in shapes.items()}
    shapes["lm_head.weight"] = (words, width)
    shapes["model.connector.modality_projection.proj.weight"] = (width, WIDTH * SCALE**2)
    shapes |= _within("model.vision_model", _vision_shapes(SIDE))
    config = {"model_type": "smolvlm", "scale_factor": SCALE}
    config["text_config"] = LLAMA | {"max_position_embeddings": positions}
    config["vision_config"] = TOWER | {"image_size": SIDE}
    return _write(folder, shapes, config, SIDE, seed=0)


def write_guide(folder, seed=1, side=8):
    head = _pairs({"attention.out_proj": (WIDTH, WIDTH), "layernorm": (WIDTH,)} | _mlp_shapes())
    head |= {"probe": (1, 1, WIDTH), "attention.in_proj_weight": (3 * WIDTH, WIDTH)}
    head |= {"attention.in_proj_bias": (3 * WIDTH,)}
    text = _encoder_shapes(TEXT_LENGTH, "final_layer_norm") | _pairs({"head": (WIDTH, WIDTH)})
    text["embeddings.token_embedding.weight"] = (_write_tokenizer(folder), WIDTH)
    shapes = _within("vision_model", _vision_shapes(side) | _within("head", head))
    shapes |= _within("text_model", text) | {"logit_scale": (1,)}
    config = {"model_type": "siglip", "vision_config": TOWER, "text_config": TOWER}
    return _write(folder, shapes, config, side, seed)


def _write_tokenizer(folder):
    """Bytes, and a few words. Returns its size."""
    text = "You are provided the following series of frames from a video. The man A Jane Frame"
    return write_tokenizer(folder, text, SPECIAL).get_vocab_size()


def _write(folder, shapes, config, side, seed):
    random = np.random.default_rng(seed)
    values = {name: np.float32(random.normal(0, 0.5, shape)) for name, shape in shapes.items()}
    save_file(values, folder / "model.safetensors")
    processor = {
        "size": {"height": side, "width": side},
        "image_mean": MEAN,
        "image_std": DEVIATION,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return values


def _within(prefix, named):
    return {f"{prefix}.{name}": value for name, value in named.items()}


def _pairs(shapes):
    biases = {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()} | biases


def _mlp_shapes():
    return {"mlp.fc1": (INNER, WIDTH), "mlp.fc2": (WIDTH, INNER)}


def _encoder_shapes(length, norm):
    block = {f"self_attn.{part}_proj": (WIDTH, WIDTH) for part in ("q", "k", "v", "out")}
    block |= {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)} | _mlp_shapes()
    shapes = {norm: (WIDTH,)}
    for number in range(LAYERS):
        shapes |= _within(f"encoder.layers.{number}", block)
    return _pairs(shapes) | {"embeddings.position_embedding.weight": (length, WIDTH)}


def _vision_shapes(side):
    patches = _pairs({"embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH)})
    return patches | _encoder_shapes((side // PATCH) ** 2, "post_layernorm")


def _softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class Tower:
    """SigLIP's equations in float64, on the tensors whose names start with `prefix`."""

    def __init__(self, values, prefix):
        self.w = {name.removeprefix(f"{prefix}."): np.float64(v) for name, v in values.items()}

    def linear(self, x, name):
        return x @ self.w[f"{name}.weight"].reshape(-1, x.shape[-1]).T + self.w[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def mlp(self, x, name):
        x = self.linear(x, f"{name}.mlp.fc1")
        x = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
        return self.linear(x, f"{name}.mlp.fc2")

    def attend(self, *projected):
        heads = zip(*(np.split(each, HEADS, 1) for each in projected), strict=True)
        return np.hstack([_softmax(q @ k.T / np.sqrt(WIDTH / HEADS)) @ v for q, k, v in heads])

    def encode(self, x, last_norm):
        x = x + self.w["embeddings.position_embedding.weight"]
        for name in (f"encoder.layers.{number}" for number in range(LAYERS)):
            normed = self.norm(x, f"{name}.layer_norm1")
            found = self.attend(*(self.linear(normed, f"{name}.self_attn.{p}_proj") for p in "qkv"))
            x = x + self.linear(found, f"{name}.self_attn.out_proj")
            x = x + self.mlp(self.norm(x, f"{name}.layer_norm2"), name)
        return self.norm(x, last_norm)

    def patches(self, picture):
        x = ((picture / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
        corners = range(0, len(picture) - PATCH + 1, PATCH)
        x = np.array([x[:, i : i + PATCH, j : j + PATCH].ravel() for i in corners for j in corners])
        return self.encode(self.linear(x, "embeddings.patch_embedding"), "post_layernorm")

    def image(self, picture):
        x = np.vstack([self.w["head.probe"][0], self.patches(picture)])
        x = x @ self.w["head.attention.in_proj_weight"].T + self.w["head.attention.in_proj_bias"]
        q, k, v = np.split(x, 3, 1)
        x = self.linear(self.attend(q[:1], k[1:], v[1:]), "head.attention.out_proj")
        return (x + self.mlp(self.norm(x, "head.layernorm"), "head"))[0]

    def text(self, ids):
        states = self.encode(self.w["embeddings.token_embedding.weight"][ids], "final_layer_norm")
        return self.linear(states[-1], "head")


def picture_tokens(values, picture):
    side = SIDE // PATCH
    grid = Tower(values, "model.vision_model").patches(picture).reshape(side, side, WIDTH)
    corners = range(0, side, SCALE)
    squares = [grid[i : i + SCALE, j : j + SCALE].ravel() for i in corners for j in corners]
    return squares @ values["model.connector.modality_projection.proj.weight"].T


def next_log_probs(values, embedded):
    """Llama's equations, with no cache: [tokens, width] to [vocabulary]."""
    w = {n.removeprefix("model.text_model.").removesuffix(".weight"): v for n, v in values.items()}
    depth, group = LLAMA["head_dim"], LLAMA["num_attention_heads"] // LLAMA["num_key_value_heads"]
    x, half = np.float64(embedded), depth // 2
    turns = np.exp(1j * np.outer(range(len(x)), LLAMA["rope_theta"] ** (-np.arange(half) / half)))

    def norm(x, name):
        return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + LLAMA["rms_norm_eps"]) * w[name]

    def rotated(head):
        return (head[:, :half] + 1j * head[:, half:]) * turns

    for name in (f"layers.{number}" for number in range(LLAMA["num_hidden_layers"])):
        normed = norm(x, f"{name}.input_layernorm")
        q, k, v = (normed @ w[f"{name}.self_attn.{part}_proj"].T for part in "qkv")
        q, k, v = (np.split(each, each.shape[1] // depth, 1) for each in (q, k, v))
        found = []
        for head, query in enumerate(q):
            scores = (rotated(query) @ rotated(k[head // group]).conj().T).real / np.sqrt(depth)
            found.append(_softmax(np.where(np.tri(len(x)), scores, -np.inf)) @ v[head // group])
        x = x + np.hstack(found) @ w[f"{name}.self_attn.o_proj"].T
        normed = norm(x, f"{name}.post_attention_layernorm")
        gate, up = (normed @ w[f"{name}.mlp.{part}_proj"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{name}.mlp.down_proj"].T
    return np.log(_softmax(norm(x[-1], "norm") @ w["lm_head"].T))
