"""Named settings, each a short diff of a parent. Importing this registers them."""

from t2t_avsd.hparams import question_guided

__all__ = ["question_guided"]
