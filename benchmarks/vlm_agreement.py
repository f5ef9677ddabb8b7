"""Compares our SigLIP and SmolVLM2 with transformers', in float32, on the same pictures and words.

python benchmarks/vlm_agreement.py VIDEO --reference_python=.venv-video-yardstick/bin/python
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from t2t_avsd import runtime
from t2t_avsd.extractors.index import SIGLIP, Index
from t2t_avsd.pretrained.hub import ModelFiles
from t2t_avsd.video.decoding import open_clip

READERS = [f"HuggingFaceTB/SmolVLM2-{size}-Video-Instruct" for size in ("256M", "500M")]
TEXTS = ["a red boat", "What's the man DOING, exactly?", "café 42"]
QUESTIONS = ["What is the person doing?", "And what colour is the wall?"]
TIMES, TOKENS, TOLERANCE = [3, 11], 16, 1e-3


def reference(python: Path, pictures: np.ndarray, **job: object) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "pictures.npy", pictures)
        (folder / "job.json").write_text(json.dumps(job))
        subprocess.run([python, Path(__file__).with_name("vlm_reference.py"), folder], check=True)
        return dict(np.load(folder / "theirs.npz"))


def check_siglip(python: Path, video: Path) -> bool:
    from t2t_avsd.models.vlm.text_encoder import TextEncoder

    index, encoder = Index(SIGLIP), TextEncoder(ModelFiles.among(SIGLIP, None), "float32")
    with open_clip(video) as clip:
        pictures = np.stack(clip.pictures_at(TIMES, index.picture_size))
    theirs = reference(python, pictures, model=SIGLIP, texts=TEXTS)
    ours = {"image": index.extract(pictures), "text": np.stack([encoder.encode(t) for t in TEXTS])}
    gaps = {name: np.abs(ours[name] - theirs[name]).max() for name in ours}
    print(f"{SIGLIP}: image tower {gaps['image']:.1e}, text tower {gaps['text']:.1e}")
    return max(gaps.values()) < TOLERANCE


def check_reader(python: Path, video: Path, name: str) -> bool:
    """The second turn comes from our cache, and transformers computes it afresh."""
    from t2t_avsd.decoding.hparams import DecodeHParams
    from t2t_avsd.models.vlm.prompt import Exchange, Patch, Prompter, Shot
    from t2t_avsd.models.vlm.reader import Reader

    search = DecodeHParams(beam_size=1, max_length=TOKENS)
    reader = Reader(ModelFiles.among(name, None), "float32", search)
    prompter = Prompter(reader.tokenizer, reader.picture_encoder.tokens)
    with open_clip(video) as clip:
        pictures, seconds = np.stack(clip.pictures_at(TIMES, reader.picture_size)), clip.seconds
    job = {"times": TIMES, "seconds": int(seconds), "questions": QUESTIONS, "tokens": TOKENS}
    theirs = reference(python, pictures, model=name, **job)
    seen = {Shot(0, time): reader.see(p) for time, p in zip(TIMES, pictures, strict=True)}
    image = reader.tokenizer.special_ids["<image>"]

    def look(shots: list[Shot]) -> list[np.ndarray]:
        return [seen[shot] for shot in shots]

    earlier, agrees = [], True
    for turn, question in enumerate(QUESTIONS):
        asked = Exchange([] if turn else list(seen), question)
        prompt, answer = prompter([*earlier, asked], seconds), theirs[f"answer{turn}"].tolist()
        ids = [image if isinstance(token, Patch) else token for token in prompt]
        *_, draft = reader.write(prompt, look)
        logits = [reader.read([*prompt, *answer[:n]], look)[0][0] for n in range(len(answer))]
        gap = np.abs(np.stack(logits) - theirs[f"logits{turn}"]).max()
        same_prompt = ids == theirs[f"prompt{turn}"].tolist()
        same_answer = draft.text == reader.tokenizer.decode(answer).strip()
        print(f"{name}, turn {turn + 1}: {same_prompt=}, {same_answer=}, logits {gap:.1e}")
        print(f"  {draft.text}")
        agrees &= same_prompt and same_answer and gap < TOLERANCE
        earlier.append(asked._replace(answer=draft.text))
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("--reference_python", type=Path, required=True)
    args = parser.parse_args()
    runtime.start_tensorflow()
    agreed = [check_siglip(args.reference_python, args.video)]
    agreed += [check_reader(args.reference_python, args.video, name) for name in READERS]
    sys.exit(0 if all(agreed) else f"Something differs by over {TOLERANCE}.")


if __name__ == "__main__":
    main()
