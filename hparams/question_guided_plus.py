"""The paper's model with our additions, each of which can be turned off."""

from dataclasses import dataclass

from t2t_avsd import registry
from t2t_avsd.hparams.question_guided import QuestionGuidedHParams


@dataclass(frozen=True)
class QuestionGuidedPlusHParams(QuestionGuidedHParams):
    time_encoding: bool = True  # Each frame knows how far into the video it is.
    history_guide: bool = True  # A question's words read the history before they look.
    copy: bool = True  # An answer may take words from the question, the history and the caption.
    use_caption: bool = False
    evidence_weight: float = 1.0  # Of the loss on where it looks, in turns that have true spans.
    output_dropout: float = 0.0  # On the decoder's states, before they choose a word.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("output_dropout", self.output_dropout < 1, "below 1")


@registry.register_hparams
def question_guided_plus_base() -> QuestionGuidedPlusHParams:
    """Every addition but the caption, with a recipe tuned on AVSD's dialogues."""
    return QuestionGuidedPlusHParams(
        learning_rate=2e-3,
        learning_rate_decay="linear",
        train_epochs=6,
        min_word_count=3,
        attention="luong",
        dropout=0.3,
        output_dropout=0.2,
        length_penalty=1.6,
    )


@registry.register_hparams
def question_guided_plus_tiny() -> QuestionGuidedPlusHParams:
    """A narrow network, for `toy_hard`."""
    return question_guided_plus_base().replace(
        hidden_size=64, learning_rate=6e-3, dropout=0.0, output_dropout=0.0
    )
