import pytest

from tests import tiny_vlm


@pytest.fixture(scope="session")
def tiny_flags(tiny_weights):
    """What names the tiny pretrained model to a command."""
    return [
        f"--pretrained=hf:{tiny_vlm.READER}",
        f"--hparams=guide={tiny_vlm.GUIDE}",
        f"--weights_dir={tiny_weights}",
        "--decode_hparams=max_length=6",
    ]
