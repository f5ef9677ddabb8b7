"""The paper's summariser and gate on a pretrained language model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from t2t_avsd import registry
from t2t_avsd.errors import UserError
from t2t_avsd.hparams.question_guided import SummaryHParams
from t2t_avsd.modeling.hparams import AtMost
from t2t_avsd.pretrained.hub import ModelFiles

# Each of ours, and its name in a model's config.json.
_SIZES = {
    "lm_layers": "n_layer",
    "lm_width": "n_embd",
    "lm_heads": "n_head",
    "lm_positions": "n_positions",
}
# What the blocks compute. A config that leaves one out means this too.
_GPT2 = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


@dataclass(frozen=True)
class QuestionGuidedLMHParams(SummaryHParams):
    """`hidden_size` and `num_layers` are the summariser's."""

    language_model: str = "distilbert/distilgpt2"  # A GPT-2 on Hugging Face, or a folder of one.
    time_encoding: bool = True
    use_caption: bool = False
    # A new run reads these from the language model.
    lm_layers: int = 0
    lm_width: int = 0
    lm_heads: int = 0
    lm_positions: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("use_history", self.use_history, "true: one pass reads the whole dialogue")
        self.require("min_word_count", self.min_word_count == 1, "1: pieces spell every word")

    def files(self) -> ModelFiles:
        folder = Path(self.language_model).expanduser()
        return ModelFiles(
            self.language_model, folder if folder.is_dir() else None, "language_model"
        )

    def completed(self, resumed: Self | None = None) -> Self:
        if resumed:
            return self.updated({n: getattr(self, n) or getattr(resumed, n) for n in _SIZES})
        config = self.files().json("config.json")
        for key, value in _GPT2.items():
            if config.get(key, value) != value:
                raise UserError(
                    f"{self.language_model} is not a GPT-2: its {key} is {config[key]!r}. "
                    "Name one such as openai-community/gpt2-medium."
                )
        for name, key in _SIZES.items():
            if not config.get(key):
                raise UserError(f"The config.json of {self.language_model} gives no {key}.")
            self.require(
                name, getattr(self, name) in (0, config[key]), f"the model's {config[key]}"
            )
        return self.updated({name: config[key] for name, key in _SIZES.items()})


@registry.register_hparams
def question_guided_lm_base() -> QuestionGuidedLMHParams:
    """Fine-tunes all of distilgpt2."""
    return QuestionGuidedLMHParams(
        max_vocab_size=12_288,
        hidden_size=128,
        learning_rate=3e-4,
        warmup_steps=AtMost(30),
        learning_rate_decay="linear",
        train_epochs=2,
        adam_beta1=0.9,
        adam_beta2=0.98,
        clip_grad_norm=1.0,
        dropout=0.05,
        label_smoothing=0.0,
        length_penalty=1.5,
    )
