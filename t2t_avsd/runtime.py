"""Process-wide settings that TensorFlow reads when it is imported. This module imports none."""

import os


def configure() -> None:
    """Sets the defaults that the commands run with. A variable that the user has set wins."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
