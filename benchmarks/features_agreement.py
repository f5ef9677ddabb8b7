"""Compares our extractors with PyTorch implementations, on the same pictures of a video.

PyTorch is no dependency of this project, so the other side runs in an environment of its own:

    python -m venv /tmp/reference
    /tmp/reference/bin/pip install torch torchvision timm transformers
    /tmp/reference/bin/pip install --no-deps cd-fvd
    python benchmarks/features_agreement.py --reference_python=/tmp/reference/bin/python VIDEO...
"""

import argparse
import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from t2t_avsd import extractors, runtime
from t2t_avsd.extractors import i3d
from t2t_avsd.video.decoding import open_clip

ENCODERS = ["timm/resnet50.a1_in1k", "google/siglip-base-patch16-224", "facebook/dinov2-small"]
SECONDS_APART = 8


def pictures_of(videos: list[Path], rate: float, size: tuple[int, int], most: int) -> np.ndarray:
    pictures = []
    for video in videos:
        with open_clip(video) as clip:
            pictures += itertools.islice(clip.pictures(rate, size), most)
    return np.stack(pictures)


def random_i3d_checkpoint(folder: Path) -> dict[str, np.ndarray]:
    import tensorflow as tf

    from t2t_avsd.extractors.i3d_network import InceptionI3d

    random = np.random.default_rng(0)
    values = {}
    for name, variable in InceptionI3d().variables.items():
        if len(variable.shape) > 1:
            value = random.normal(0, np.sqrt(2 / np.prod(variable.shape[:-1])), variable.shape)
        else:
            value = random.normal(name.endswith("variance"), 0.1, variable.shape)
        values[name] = value.astype(np.float32)
    tf.raw_ops.SaveV2(
        prefix=str(folder / "model.ckpt"),
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=list(values.values()),
    )
    return values


def compare(python: Path, model: str, ours: np.ndarray, folder: Path, **inputs: np.ndarray) -> None:
    given, answer = folder / "inputs.npz", folder / "features.npy"
    np.savez(given, **inputs)
    script = Path(__file__).with_name("features_reference.py")
    subprocess.run([python, script, model, given, answer], check=True)
    ours, theirs = ours.astype(np.float64), np.load(answer).astype(np.float64)
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    cosine = ((ours * theirs).sum(axis=1) / norms).min()
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"{model}: {len(ours)} rows, lowest cosine {cosine:.7f}, largest error {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--reference_python", type=Path, required=True)
    parser.add_argument("--models", default=",".join(["i3d", *ENCODERS]))
    options = parser.parse_args()
    runtime.start_tensorflow()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model in options.models.split(","):
            if model == "i3d":
                weights = random_i3d_checkpoint(folder)
                extractor = i3d.I3dRgb.every_recipe(folder)["signed"]
                size = extractor.picture_size
                pictures = pictures_of(options.videos, extractor.picture_rate, size, i3d.WINDOW)
                pictures = pictures.reshape(-1, i3d.WINDOW, *size, 3)
                ours = np.concatenate([extractor.encode(list(window)) for window in pictures])
            else:
                weights = {}
                extractor = extractors.create(f"hf:{model}")
                pictures = pictures_of(options.videos, 1 / SECONDS_APART, extractor.picture_size, 4)
                ours = extractor.extract(pictures)
            compare(options.reference_python, model, ours, folder, pictures=pictures, **weights)


if __name__ == "__main__":
    main()
