"""Keras layers, and the models composed from them. Importing this registers the models."""

from t2t_avsd.models import (
    fusion,
    hierarchical_attention,
    multi_source_seq2seq,
    question_guided,
    question_guided_lm,
    question_guided_plus,
    question_guided_vlm,
)

__all__ = [
    "fusion",
    "hierarchical_attention",
    "multi_source_seq2seq",
    "question_guided",
    "question_guided_lm",
    "question_guided_plus",
    "question_guided_vlm",
]
