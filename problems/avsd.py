"""The Audio-Visual Scene-aware Dialog dataset (Alamri et al., 2019), from its official download."""

from typing import ClassVar

from t2t_avsd import registry
from t2t_avsd.data.problem import FileProblem, SplitFiles


@registry.register_problem
class Avsd(FileProblem):
    """The paper's splits: the official training set, and the prototype validation and test sets."""

    FILES: ClassVar[SplitFiles] = {
        "train": ["train_set.json", "train_set4DSTC7-AVSD.json"],
        "validation": ["valid_set.json"],
        "test": ["test_set.json"],
    }
    RATES: ClassVar[dict[str, float]] = {"i3d_rgb": 6.0}


@registry.register_problem
class AvsdDstc7(Avsd):
    """The DSTC7 challenge's official splits."""

    FILES: ClassVar[SplitFiles] = {
        "train": ["train_set4DSTC7-AVSD.json", "train_set.json"],
        "validation": ["valid_set4DSTC7-AVSD.json"],
        "test": ["test_set4DSTC7-AVSD.json"],
    }


@registry.register_problem
class AvsdDstc8(Avsd):
    """DSTC7's training and validation sets, with the DSTC8 test set."""

    FILES: ClassVar[SplitFiles] = {**AvsdDstc7.FILES, "test": ["test_set4DSTC8-AVSD.json"]}


@registry.register_problem
class AvsdDstc10(Avsd):
    """The DSTC10 challenge's splits, with evidence times where the files have them."""

    FILES: ClassVar[SplitFiles] = {
        "train": [
            "train_set4DSTC8-AVSD+reason.json",
            "train_set4DSTC10-AVSD.json",
            *AvsdDstc7.FILES["train"],
        ],
        "validation": ["valid_set4DSTC10-AVSD+reason.json", *AvsdDstc7.FILES["validation"]],
        "test": ["test_set4DSTC10-AVSD.json", "test_set4DSTC10-AVSD+reason.json"],
    }
