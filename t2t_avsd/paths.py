"""Paths as users give them."""

import os
from pathlib import Path

from t2t_avsd.errors import UserError


def user_path(given: object) -> Path:
    """With `~` expanded, which neither Python nor the shell's `--flag=~/x` does."""
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"Expected the path of a file or folder, not a {type(given).__name__}.")
    return Path(os.path.expanduser(given))  # noqa: PTH111  # Path's own fails on a name like ~x.
