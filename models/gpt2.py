"""Reads a pretrained GPT-2 through keras-hub. Only a new run needs it: a run holds its own copy."""

import numpy as np

from t2t_avsd.errors import UserError
from t2t_avsd.models.layers.piece_embedding import PieceEmbedding
from t2t_avsd.models.layers.transformer import Transformer
from t2t_avsd.pretrained.hub import WEIGHTS_FILE, ModelFiles, require_keras_hub
from t2t_avsd.pretrained.weights import loading
from t2t_avsd.text.pieces import Pieces
from t2t_avsd.text.vocabulary import RESERVED

END_OF_TEXT = "<|endoftext|>"


def read_pieces(files: ModelFiles) -> list[str]:
    """In the order of their ids."""
    ids = files.json("vocab.json")
    if ids.pop(END_OF_TEXT, None) is None:
        raise UserError(f"{files.model} does not have GPT-2's tokeniser: it lacks {END_OF_TEXT}.")
    return sorted(ids, key=ids.__getitem__)


def load(
    files: ModelFiles, vocabulary: Pieces, embedding: PieceEmbedding, transformer: Transformer
) -> None:
    require_keras_hub(files.model)
    import keras_hub

    files.path("config.json")
    folder = files.path(WEIGHTS_FILE).parent.absolute()
    with loading(files):
        backbone = keras_hub.models.GPT2Backbone.from_preset(str(folder), dtype="float32")

    ids = files.json("vocab.json")
    pieces = [END_OF_TEXT] * len(RESERVED) + vocabulary.words[len(RESERVED) :]
    embedding.table.assign(backbone.token_embedding.embeddings.numpy()[[ids[p] for p in pieces]])
    embedding.positions.assign(backbone.position_embedding.position_embeddings)
    pairs = [(transformer.norm.weights, backbone.layer_norm.weights)]
    for block, theirs in zip(transformer.blocks, backbone.transformer_layers, strict=True):
        # keras-hub's order. Its attention kernels have an axis for the heads, which ours flatten.
        layers = [*block.projections, block.merge, block.attention_norm]
        layers += [block.widen, block.narrow, block.feedforward_norm]
        pairs.append(([weight for layer in layers for weight in layer.weights], theirs.weights))
    for ours, given in pairs:
        for weight, value in zip(ours, given, strict=True):
            weight.assign(np.reshape(value.numpy(), weight.shape))
