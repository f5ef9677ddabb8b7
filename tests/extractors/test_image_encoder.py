import huggingface_hub
import numpy as np
import pytest

from t2t_avsd import extractors
from t2t_avsd.errors import UserError
from t2t_avsd.pretrained.hub import ModelFiles
from tests.tiny_vlm import WIDTH, Tower, write_guide

SIDE = 8


def test_siglip_gives_the_features_of_its_equations(tmp_path):
    values = write_guide(tmp_path)
    encoder = extractors.create("hf:me/SigLIP-tiny", tmp_path)
    assert (encoder.width, encoder.picture_size) == (WIDTH, (SIDE, SIDE))
    assert encoder.stream_name == "siglip_tiny"
    pictures = np.random.default_rng(1).integers(0, 256, (11, SIDE, SIDE, 3), np.uint8)
    expected = [Tower(values, "vision_model").image(picture) for picture in pictures]
    np.testing.assert_allclose(encoder.extract(pictures), expected, atol=1e-4)


def test_a_name_rebuilds_the_same_weights_or_nothing(tmp_path):
    write_guide(tmp_path)
    name = extractors.create("hf://me/tiny", tmp_path).name
    assert name.startswith("hf:me/tiny@")
    assert extractors.create(name, tmp_path).name == name
    write_guide(tmp_path, seed=2)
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
    write_guide(tmp_path)
    (tmp_path / file).unlink()
    if content:
        (tmp_path / file).write_text(content)
    with pytest.raises(UserError, match=message):
        extractors.create("hf:me/tiny", tmp_path)


def test_a_hub_that_is_out_of_reach_points_to_weights_dir(monkeypatch):
    def offline(model, name, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"Cannot fetch config\.json of me/tiny .* --weights_dir"):
        extractors.create("hf:me/tiny")


@pytest.mark.slow
def test_pretrained_resnet50_gives_timms_features():
    pytest.importorskip("keras_hub")
    try:
        ModelFiles.among("timm/resnet50.a1_in1k", None).weights()
    except UserError as error:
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
