"""The settings that every model has. The defaults are the paper's recipe (section 4.2)."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from t2t_avsd.modeling.settings import Settings


class AtMost(int):
    """A default number of warm-up steps, which a short run lowers. A plain number is kept."""


@dataclass(frozen=True)
class Recipe(Settings):
    """How to train. These shape no weight, so a resumed run may change them."""

    batch_size: int = 1024  # Question and answer tokens a step, over all replicas.
    accumulation_steps: int = 1  # Passes that a step is split into, to save memory.
    train_epochs: int = 0  # 0 sets no limit.
    learning_rate: float = 2e-4
    warmup_steps: int = AtMost(100)
    learning_rate_decay: Literal["none", "linear"] = "none"  # Linear ends at 0, with the epochs.
    adam_beta1: float = 0.85
    adam_beta2: float = 0.997
    adam_epsilon: float = 1e-6
    clip_grad_norm: float = 2.0  # 0 never clips.
    dropout: float = 0.2
    label_smoothing: float = 0.1
    length_penalty: float = 0.6  # The search's alpha, unless --decode_hparams gives another.
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("batch_size", "accumulation_steps", "adam_epsilon"):
            self.require(name, getattr(self, name) > 0, "above 0")
        for name in ("adam_beta1", "adam_beta2", "dropout", "label_smoothing"):
            self.require(name, getattr(self, name) < 1, "below 1")
        if self.learning_rate_decay != "none":
            self.require("train_epochs", self.train_epochs > 0, "set when the rate decays")


@dataclass(frozen=True)
class HParams(Recipe):
    """A model subclasses this, and adds the settings of its own network."""

    min_word_count: int = 1  # Rarer words of the training split are unknown.
    max_vocab_size: int = 50_000
    stream: str = ""  # The features to read. Empty means the dataset's first stream.

    def completed(self, resumed: Self | None = None) -> Self:
        """With any settings that come from a file or, for a run that is `resumed`, from its own."""
        return self

    def network(self) -> dict[str, Any]:
        """The hparams that are not part of the recipe. A run's weights depend on them."""
        recipe = {field.name for field in fields(Recipe)}
        return {name: value for name, value in self.as_dict().items() if name not in recipe}
