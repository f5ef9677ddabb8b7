"""The paper's model: its recipe, its ablations, and two sets for getting results sooner."""

from dataclasses import dataclass
from typing import Literal

from t2t_avsd import registry
from t2t_avsd.hparams.encoder_decoder import EncoderDecoderHParams


@dataclass(frozen=True)
class SummaryHParams(EncoderDecoderHParams):
    """Section 3.2's variants. The defaults are the ones that the paper chose."""

    token_summaries: bool = True  # TokSumm. Without it, one summary serves the whole question.
    similarity: Literal["trilinear", "dot"] = "trilinear"
    gating: Literal["after_summary", "before_summary", "none"] = "after_summary"


@dataclass(frozen=True)
class QuestionGuidedHParams(SummaryHParams):
    attention: Literal["bahdanau", "luong"] = "bahdanau"


@registry.register_hparams
def question_guided_base() -> QuestionGuidedHParams:
    """The paper's model and recipe (section 4.2)."""
    return QuestionGuidedHParams()


@registry.register_hparams
def question_guided_single_turn() -> QuestionGuidedHParams:
    """Without the dialogue history (Table 2, top)."""
    return question_guided_base().replace(use_history=False)


@registry.register_hparams
def question_guided_no_toksumm() -> QuestionGuidedHParams:
    """One video summary for the whole question (Table 3, -TokSumm)."""
    return question_guided_base().replace(token_summaries=False)


@registry.register_hparams
def question_guided_no_gating() -> QuestionGuidedHParams:
    """Without the gate (Table 3, -Gating)."""
    return question_guided_base().replace(gating="none")


@registry.register_hparams
def question_guided_no_toksumm_no_gating() -> QuestionGuidedHParams:
    """Without either (Table 3, -TokSumm-Gating)."""
    return question_guided_no_toksumm().replace(gating="none")


@registry.register_hparams
def question_guided_fast() -> QuestionGuidedHParams:
    """The paper's network, trained for the shortest time to a good score."""
    return question_guided_base().replace(
        learning_rate=2e-3, learning_rate_decay="linear", train_epochs=8, min_word_count=2
    )


@registry.register_hparams
def question_guided_tiny() -> QuestionGuidedHParams:
    """A narrow network that learns `toy` in about a minute."""
    return question_guided_fast().replace(
        hidden_size=64, batch_size=512, learning_rate=6e-3, dropout=0.0, min_word_count=1
    )
