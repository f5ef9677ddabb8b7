import subprocess
import sys

import numpy as np
import pytest

from t2t_avsd import extractors, registry
from t2t_avsd.errors import UserError


@pytest.fixture
def own_extractor(monkeypatch):
    monkeypatch.setattr(registry.extractors, "_entries", dict(registry.extractors._entries))

    @registry.register_extractor
    class MyBrightness(extractors.Extractor):
        width, rate, picture_rate, picture_size = 1, 1.0, 1.0, (8, 8)

        def extract(self, pictures):
            return np.array([[picture.mean()] for picture in pictures], np.float32)

    return MyBrightness


def test_a_users_own_extractor_is_rebuilt_from_its_name(own_extractor):
    assert own_extractor().name == own_extractor().stream_name == "my_brightness"
    assert isinstance(extractors.create("my_brightness"), own_extractor)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("i3d", "Did you mean 'i3d_rgb'"),
        ("i3d_rgb", "i3d_rgb:signed .* i3d_rgb:wrapped"),
        ("i3d_rgb:signed", "needs --weights_dir"),
        ("my_brightness:large", "no variants"),
        ("timm/resnet50.a1_in1k", "'hf:timm/resnet50.a1_in1k'"),
        ("hf", "hf:OWNER/MODEL"),
        ("hf:../..", "hf:OWNER/MODEL"),
    ],
)
def test_a_bad_name_says_how_to_mend_it(own_extractor, name, message):
    with pytest.raises(UserError, match=message):
        extractors.create(name)


def test_an_encoder_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(UserError, match=r"\[encoders\]"):
        extractors.create("hf:timm/resnet50.a1_in1k")


def test_listing_the_extractors_loads_no_heavy_library():
    code = "import sys, t2t_avsd.extractors; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "t2t_avsd.extractors.i3d" in loaded.split()
    assert not {"av", "keras", "keras_hub", "tensorflow"} & set(loaded.split())
