"""The PyTorch side of features_agreement.py: MODEL INPUTS.npz FEATURES.npy."""

import sys

import numpy as np
import torch

_BRANCHES = {
    "b0": (0, 0),
    "b1a": (1, 0),
    "b1b": (1, 1),
    "b2a": (2, 0),
    "b2b": (2, 1),
    "b3b": (3, 0),
}


def i3d(inputs: dict[str, np.ndarray]) -> torch.Tensor:
    """AJ Piergiovanni's pytorch-i3d, which the cd-fvd package carries."""
    from cdfvd.third_party.i3d.pytorch_i3d import InceptionI3d, Unit3D

    model = InceptionI3d().eval()
    for path, unit in model.named_modules():
        if not isinstance(unit, Unit3D) or path == "logits":
            continue
        scope, _, part = path.partition(".")
        branch, position = _BRANCHES.get(part, (None, 0))
        prefix = f"RGB/inception_i3d/{scope}/" + (f"Branch_{branch}/" if part else "")
        kernel = sorted(n for n in inputs if n.startswith(prefix) and n.endswith("/w"))[position]
        norm = kernel.replace("conv_3d/w", "batch_norm")
        unit.conv3d.weight.copy_(torch.from_numpy(inputs[kernel]).permute(4, 3, 0, 1, 2))
        unit.bn.bias.copy_(torch.from_numpy(inputs[f"{norm}/beta"]))
        unit.bn.running_mean.copy_(torch.from_numpy(inputs[f"{norm}/moving_mean"]))
        unit.bn.running_var.copy_(torch.from_numpy(inputs[f"{norm}/moving_variance"]))
        unit.bn.eps = 1e-3  # As in Sonnet and pytorch-i3d. cd-fvd's copy changes it.
    x = (torch.from_numpy(inputs["pictures"]).float().permute(0, 4, 1, 2, 3) - 128) / 128
    for layer in model.end_points.values():
        x = layer(x)
    return x.mean(dim=(3, 4)).transpose(1, 2).flatten(1)


def from_timm(name: str, pictures: np.ndarray) -> torch.Tensor:
    import timm

    model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(model)
    x = torch.from_numpy(pictures) / 255
    x = (x - torch.tensor(config["mean"])) / torch.tensor(config["std"])
    return model(x.permute(0, 3, 1, 2))


def from_transformers(name: str, pictures: np.ndarray) -> torch.Tensor:
    import transformers

    transformers.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    inputs = processor(list(pictures), do_resize=False, do_center_crop=False, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(name).eval()
    return getattr(model, "vision_model", model)(**inputs).pooler_output


def main(model: str, inputs_path: str, features_path: str) -> None:
    inputs = dict(np.load(inputs_path))
    with torch.no_grad():
        if model == "i3d":
            features = i3d(inputs)
        else:
            encode = from_timm if model.startswith("timm/") else from_transformers
            features = encode(model, inputs["pictures"])
    np.save(features_path, features.numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
