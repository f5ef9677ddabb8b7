"""Small tokenisers in the layout that GPT-2's and SmolVLM2's are stored in."""

import json

import tokenizers

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = [*map(chr, _PRINTABLE), *map(chr, range(256, 512 - len(_PRINTABLE)))]


def write_tokenizer(folder, text, special):
    """It knows the bytes, and each word of `text` as one piece. Returns it, compiled."""
    words = text.replace(" ", " Ġ").split()
    merges = list(dict.fromkeys((w[:end], w[end]) for w in words for end in range(1, len(w))))
    pieces = {piece: n for n, piece in enumerate([*special, *_BYTES, *map("".join, merges)])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    stored = {
        "version": "1.0",
        "added_tokens": [
            {"id": pieces[s], "content": s, "special": True, **flags} for s in special
        ],
        "pre_tokenizer": _BYTE_LEVEL,
        "decoder": _BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": pieces, "merges": merges, "ignore_merges": True},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps(pieces))
    (folder / "tokenizer.json").write_text(json.dumps(stored))
    return tokenizers.Tokenizer.from_file(folder / "tokenizer.json").compile()
