"""A user's own dialogues and features."""

from typing import ClassVar

from t2t_avsd import registry
from t2t_avsd.data.problem import FileProblem, SplitFiles


def _file_names(*stems: str) -> list[str]:
    return [f"{stem}{ending}" for stem in stems for ending in (".json", ".jsonl")]


@registry.register_problem
class Custom(FileProblem):
    """Your own train, validation and test files (.json or .jsonl), with any feature streams."""

    FILES: ClassVar[SplitFiles] = {
        "train": _file_names("train", "train_set"),
        "validation": _file_names("validation", "valid", "valid_set"),
        "test": _file_names("test", "test_set"),
    }
    MAIN_STREAM = "STREAM"
