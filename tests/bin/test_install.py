"""What a user installs: the newest allowed libraries, with no lock and no extra."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from t2t_avsd.problems import toy
from t2t_avsd.video.encoding import write_video

CHECKOUT = Path(__file__).parents[2]


def install(folder):
    """uv resolves as pip does, and links the files that it already holds."""
    source, venv = folder / "source", folder / "venv"
    ignored = shutil.ignore_patterns(".*", "demo", "build", "*.egg-info", "__pycache__")
    shutil.copytree(CHECKOUT, source, ignore=ignored)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, "--upgrade", source], check=True)
    shutil.rmtree(source)
    return venv


def test_a_fresh_install_reads_a_clip_and_runs_the_toy_job(toy_data, tmp_path):
    venv, work = install(tmp_path), tmp_path / "work"
    work.mkdir()
    write_video(toy.clip("toy_test_0000").pictures(128, 12), work / "clip.mp4", 12)
    for line in [
        "features --extractor=appearance --features_dir=features clip.mp4",
        "trainer --problem=toy --model=question_guided --hparams_set=question_guided_tiny "
        f"--data_dir={toy_data} --output_dir=run --train_steps=3 --schedule=train",
        "decoder --output_dir=run --decode_to_file=out.json --references_to_file=true.json "
        "--decode_hparams=max_length=4",
        "score --hypotheses=out.json --references=true.json --protocol=nlgeval --metrics=bleu",
        "exporter --output_dir=run",
    ]:
        name, *flags = line.split()
        subprocess.run([venv / "bin" / f"t2t-avsd-{name}", *flags], cwd=work, check=True)
    assert np.load(work / "features/appearance/clip.npy").shape == (30, 96)
    assert (work / "run/export/saved_model.pb").exists()
    shutil.rmtree(venv)
