"""A pretrained model's own tokeniser, which keeps text as people type it."""

from collections.abc import Sequence

import tokenizers

from t2t_avsd.errors import UserError
from t2t_avsd.pretrained.hub import ModelFiles


class Tokenizer:
    def __init__(self, files: ModelFiles) -> None:
        path = files.path("tokenizer.json")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(path).compile()
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot load {files.model} from {path}: {error}") from None
        added = self._tokenizer.added_tokens
        self.special_ids = {token.content: id_ for id_, token in added.items() if token.special}

    def encode(self, text: str) -> list[int]:
        """No text becomes a special token, whatever it spells."""
        return self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True
        ).ids

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)
