"""The other systems of Table 2, each at the paper's width and with the paper's recipe."""

from dataclasses import dataclass

from t2t_avsd import registry
from t2t_avsd.hparams.encoder_decoder import EncoderDecoderHParams


@dataclass(frozen=True)
class NaiveFusionHParams(EncoderDecoderHParams):
    pass


@dataclass(frozen=True)
class AttentionalFusionHParams(EncoderDecoderHParams):
    pass


@dataclass(frozen=True)
class ModifiedAttentionalFusionHParams(EncoderDecoderHParams):
    mmi_weight: float = 0.0  # The power of the answer's prior. 0 trains by plain likelihood.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("mmi_weight", self.mmi_weight <= 1, "at most 1")


@dataclass(frozen=True)
class HierarchicalAttentionHParams(EncoderDecoderHParams):
    word_vectors: str = ""  # A GloVe or fastText text file that a new run's embeddings start from.
    use_caption: bool = False


@dataclass(frozen=True)
class MultiSourceSeq2SeqHParams(EncoderDecoderHParams):
    pass


@registry.register_hparams
def naive_fusion_base() -> NaiveFusionHParams:
    """Table 2's Naive Fusion, multi-turn."""
    return NaiveFusionHParams()


@registry.register_hparams
def naive_fusion_single_turn() -> NaiveFusionHParams:
    """Without the dialogue history (Table 2, top)."""
    return naive_fusion_base().replace(use_history=False)


@registry.register_hparams
def attentional_fusion_base() -> AttentionalFusionHParams:
    """Table 2's Attentional Fusion."""
    return AttentionalFusionHParams()


@registry.register_hparams
def modified_attentional_fusion_base() -> ModifiedAttentionalFusionHParams:
    """Table 2's Modified Attentional Fusion."""
    return ModifiedAttentionalFusionHParams()


@registry.register_hparams
def modified_attentional_fusion_mmi() -> ModifiedAttentionalFusionHParams:
    """Trained for maximum mutual information (Table 2, +MMI objective)."""
    return modified_attentional_fusion_base().replace(mmi_weight=0.1)


@registry.register_hparams
def hierarchical_attention_base() -> HierarchicalAttentionHParams:
    """Table 2's Hierarchical Attention. Add word_vectors=FILE for +pre-trained embedding."""
    return HierarchicalAttentionHParams()


@registry.register_hparams
def multi_source_seq2seq_base() -> MultiSourceSeq2SeqHParams:
    """Table 2's Multi-Source Seq2Seq, multi-turn."""
    return MultiSourceSeq2SeqHParams()


@registry.register_hparams
def multi_source_seq2seq_single_turn() -> MultiSourceSeq2SeqHParams:
    """Without the dialogue history (Table 2, top)."""
    return multi_source_seq2seq_base().replace(use_history=False)
