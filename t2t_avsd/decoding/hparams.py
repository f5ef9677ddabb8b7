"""The settings of `--decode_hparams`."""

from dataclasses import dataclass
from typing import Literal

from t2t_avsd.data.limits import MAX_WORDS
from t2t_avsd.modeling.settings import Settings

MAX_BEAM_SIZE = 256


@dataclass(frozen=True)
class DecodeHParams(Settings):
    beam_size: int = 3
    alpha: float = 0.6  # The length penalty. Higher favours longer answers.
    min_length: int = 1  # Words, before an answer may end.
    max_length: int = 50  # Words, after which it is ended.
    no_repeat_ngram_size: int = 0  # Above 0, no run of that many words occurs twice in an answer.
    batch_size: int = 80  # Turns decoded together, in whole dialogues.
    return_beams: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("beam_size", 0 < self.beam_size <= MAX_BEAM_SIZE, f"1 to {MAX_BEAM_SIZE}")
        self.require("max_length", 0 < self.max_length <= MAX_WORDS, f"1 to {MAX_WORDS}")
        self.require("min_length", self.min_length <= self.max_length, "at most max_length")
        self.require("no_repeat_ngram_size", self.no_repeat_ngram_size <= 20, "at most 20")
        self.require("batch_size", self.batch_size > 0, "above 0")
