"""What the paper's model and the systems that it is compared with all have."""

from dataclasses import dataclass

from t2t_avsd.modeling.hparams import HParams


@dataclass(frozen=True)
class EncoderDecoderHParams(HParams):
    hidden_size: int = 256  # Embeddings, frames, the decoder, and both halves of a BiLSTM.
    num_layers: int = 1
    use_history: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        is_even = self.hidden_size > 0 and self.hidden_size % 2 == 0
        self.require("hidden_size", is_even, "even and above 0")
        self.require("num_layers", self.num_layers > 0, "above 0")
