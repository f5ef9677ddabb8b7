"""Named settings, each a short diff of a parent. Importing this registers them."""

from t2t_avsd.hparams import (
    baselines,
    experiments,
    question_guided,
    question_guided_lm,
    question_guided_plus,
)

__all__ = [
    "baselines",
    "experiments",
    "question_guided",
    "question_guided_lm",
    "question_guided_plus",
]
