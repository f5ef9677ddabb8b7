"""transformers' side of vlm_agreement.py, which runs this in the video yardstick's environment."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor
from transformers.video_utils import VideoMetadata


def siglip(name: str, pictures: np.ndarray, texts: list[str]) -> dict[str, np.ndarray]:
    inputs = AutoProcessor.from_pretrained(name)(
        images=list(pictures), text=texts, padding="max_length", return_tensors="pt"
    )
    model = AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    return {
        "image": model.vision_model(inputs.pixel_values).pooler_output.numpy(),
        "text": model.text_model(inputs.input_ids).pooler_output.numpy(),
    }


def reader(name: str, pictures: np.ndarray, job: dict) -> dict[str, np.ndarray]:
    """For each turn: the prompt's ids, the greedy answer's, and the logits behind each of those."""
    processor = AutoProcessor.from_pretrained(name)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32).eval()
    messages, found = [], {}
    for turn, question in enumerate(job["questions"]):
        content = [*[{"type": "video"}] * (turn == 0), {"type": "text", "text": question}]
        messages.append({"role": "user", "content": content})
        metadata = VideoMetadata(
            job["seconds"], 1, duration=job["seconds"], frames_indices=job["times"]
        )
        inputs = processor(
            text=processor.apply_chat_template(messages, add_generation_prompt=True),
            videos=[[pictures]],
            video_metadata=[[metadata]],
            do_sample_frames=False,
            do_resize=False,  # Both sides read the very same pixels.
            return_tensors="pt",
        )
        out = model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=job["tokens"],
            use_cache=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        answer = out.sequences[0, inputs.input_ids.shape[1] :]
        found |= {f"prompt{turn}": inputs.input_ids[0].numpy(), f"answer{turn}": answer.numpy()}
        found[f"logits{turn}"] = torch.cat(out.logits).numpy()
        text = processor.decode(answer, skip_special_tokens=True).strip()
        messages.append({"role": "assistant", "content": [{"type": "text", "text": text}]})
    return found


@torch.inference_mode()
def main() -> None:
    folder = Path(sys.argv[1])
    job, pictures = json.loads((folder / "job.json").read_text()), np.load(folder / "pictures.npy")
    if "texts" in job:
        np.savez(folder / "theirs.npz", **siglip(job["model"], pictures, job["texts"]))
    else:
        np.savez(folder / "theirs.npz", **reader(job["model"], pictures, job))


if __name__ == "__main__":
    main()
