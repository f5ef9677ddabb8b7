"""Starts a new model from another run's weights, carrying each word's over by its spelling."""

from pathlib import Path

from t2t_avsd.data.dialogue import Stream
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.model import Model
from t2t_avsd.runs.run import Run


def warm_start(model: Model, source: Path) -> list[str]:
    """`source` is a run, or a checkpoint in one. Returns a report of what was not loaded."""
    run = Run.open(source.parent if source.is_file() else source)
    path = source if source.is_file() else run.checkpoints.default()
    checkpoint = run.read(path)

    old_ids = {word: number for number, word in enumerate(run.vocabulary.words)}
    shared = {n: old_ids[word] for n, word in enumerate(model.vocabulary.words) if word in old_ids}
    same_features = len(model.streams) == len(run.description.streams) and all(
        map(_are_alike, run.description.streams, model.streams, strict=True)
    )

    of_words, of_features = map(model.paths_in, (model.word_layers, model.feature_layers))
    weights, left = model.read_weights(), {}
    for name, weight in weights.items():
        old = checkpoint.weights.get(name)
        if old is None:
            left[name] = "the source has no such weight"
        elif name in of_features and not same_features:
            left[name] = "the source read other features"
        elif name in of_words and old.shape[1:] == weight.shape[1:]:
            weight[list(shared)] = old[list(shared.values())]
        elif old.shape == weight.shape:
            weights[name] = old
        else:
            left[name] = f"it is {weight.shape} here and {old.shape} in the source"
    if all(name in left for name, weight in weights.items() if weight.ndim > 1):
        raise UserError(f"Cannot warm-start from {path}: none of its matrices fits this model.")
    model.write_weights(weights, str(path))
    return [
        f"Warm start from {path}: {len(weights) - len(left)} of {len(weights)} weights, "
        f"and {len(shared):,} of {model.vocabulary.size:,} words.",
        *(f"  Not loaded: {name}, as {reason}." for name, reason in left.items()),
        *(f"  Not used: {name}." for name in checkpoint.weights if name not in weights),
    ]


def _are_alike(old: Stream, new: Stream) -> bool:
    """Where no extractor is named, only their names tell I3D's RGB from its flow."""
    return old.accepts(new) and (new.extractor is not None or new.name == old.name)
