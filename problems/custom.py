"""A user's own dialogues and features."""

from typing import ClassVar

from t2t_avsd import registry
from t2t_avsd.data.problem import FileProblem, SplitFiles


def _file_names(*stems: str) -> list[str]:
    return [f"{stem}{ending}" for stem in stems for ending in (".json", ".jsonl", ".csv", ".tsv")]


@registry.register_problem
class Custom(FileProblem):
    """Your own train, validation and test files (JSON or tables), with any feature streams."""

    FILES: ClassVar[SplitFiles] = {
        "train": _file_names("train", "train_set", "train_qa"),
        "validation": _file_names("validation", "valid", "valid_set", "val", "val_qa"),
        "test": _file_names("test", "test_set", "test_qa"),
    }
    MAIN_STREAM = "STREAM"
