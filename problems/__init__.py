"""TFDS builders: where dialogues come from. Importing this registers them."""

from t2t_avsd.problems import avsd, custom, toy

__all__ = ["avsd", "custom", "toy"]
