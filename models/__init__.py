"""Keras layers, and the models composed from them. Importing this registers the models."""

from t2t_avsd.models import question_guided

__all__ = ["question_guided"]
