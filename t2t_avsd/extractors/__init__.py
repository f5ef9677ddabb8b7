"""Turn a clip's pixels into frame features. Importing this registers the extractors."""

from t2t_avsd.extractors import pixels

__all__ = ["pixels"]
