"""Turns video files, or folders of them, into FEATURES_DIR/<stream>/<video>.npy.

Run it again to resume. A bad file is passed over, and listed at the end.
"""

from pathlib import Path

from t2t_avsd.bin.command import Command, required
from t2t_avsd.errors import UserError
from t2t_avsd.paths import user_path

# An extractor that has a network starts TensorFlow for itself.
command = Command(__doc__, arguments="VIDEO_OR_FOLDER...", needs_tensorflow=False)
EXTRACTOR = command.string(
    "extractor",
    None,
    "Such as index, i3d_rgb:signed, i3d_rgb:wrapped, hf:timm/resnet50.a1_in1k or "
    "hf:google/siglip-base-patch16-224. --registry_help lists every kind.",
)
FEATURES_DIR = command.path("features_dir", "The folder that holds each stream's folder.")
STREAM = command.string("stream", None, "The stream's folder. By default, after the extractor.")
WEIGHTS_DIR = command.path(
    "weights_dir",
    "The folder of I3D's model.ckpt, or a copy of a Hugging Face model's files.",
)
SHARD = command.string("shard", "1/1", "I/N: extract the I-th of N parts, counting from 1.")
CHECK = command.path(
    "check", "One video's official i3d_rgb .npy. Says which I3D recipe made it, and stops."
)


def main() -> None:
    if not command.arguments:
        raise UserError("Name at least one video file or folder.")
    paths = list(map(user_path, command.arguments))
    if CHECK.value:
        _check(paths, CHECK.value, WEIGHTS_DIR.value)
    else:
        _extract(paths, WEIGHTS_DIR.value)


def _extract(paths: list[Path], weights_dir: Path | None) -> None:
    from t2t_avsd import extractors
    from t2t_avsd.video.listing import Shard, find_videos
    from t2t_avsd.video.stream_folder import StreamFolder, printable

    name, features_dir = required(EXTRACTOR), required(FEATURES_DIR)
    shard = Shard.parse(SHARD.value)
    videos = [video for video in find_videos(paths) if shard.holds(video)]
    extractor = extractors.create(name, weights_dir)
    folder = StreamFolder(features_dir, extractor, STREAM.value)
    outcome = folder.fill(videos, show_progress=True)
    print(
        f"{folder.path}: {len(outcome.written)} written, {len(outcome.skipped)} already there, "
        f"from {extractor.name}."
    )
    if outcome.failed:
        lines = [printable(f"  {video}: {reason}") for video, reason in outcome.failed.items()]
        raise UserError("\n".join([f"{len(lines)} of {len(videos)} videos failed:", *lines]))


def _check(paths: list[Path], official: Path, weights_dir: Path | None) -> None:
    from t2t_avsd.extractors.i3d import I3dRgb
    from t2t_avsd.video.recipe_check import check_recipes

    if len(paths) != 1 or not paths[0].is_file():
        raise UserError("--check takes one video file: the one that the .npy was made from.")
    result = check_recipes(paths[0], official, I3dRgb.every_recipe(weights_dir))
    print(result.table())
    if not result.match:
        raise UserError(
            "Neither recipe matches. Is the file this video's i3d_rgb, and the checkpoint "
            "rgb_imagenet?"
        )
    print(f"The file matches --extractor={result.match}")


def run() -> None:
    command.run(main)
