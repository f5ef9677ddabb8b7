"""The part of an extractor's name, after the @, that tells one set of weights from another."""

import hashlib
from pathlib import Path


def fingerprint(file: Path, settings: str = "") -> str:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256")
    digest.update(settings.encode())
    return digest.hexdigest()[:12]
