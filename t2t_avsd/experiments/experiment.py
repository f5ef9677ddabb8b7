"""What `registry.register_experiment` takes: a function that returns a `Table` or a `Search`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from t2t_avsd.data.dataset import Dataset

SCORES = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr")


@dataclass(frozen=True)
class Row:
    """One system, which is trained once for each seed."""

    name: str
    model: str
    hparams_set: str
    hparams: str = ""  # Overrides of the set.
    group: str = ""  # A heading. Rows are compared within their group.
    # Hparams that only the user knows, such as a file's path. They reach no row that does not need
    # them, and without them this one is left out.
    needs: Sequence[str] = ()
    published: Mapping[str, str] = field(default_factory=dict)  # By score, as printed.


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    split: str = "validation"
    protocols: Sequence[str] = ("nlgeval",)
    scores: Sequence[str] = SCORES
    versus: str = ""  # The name of the row that its group is tested against: the first if unset.
    # Whether a dataset is the one that the rows' published figures were measured on.
    is_published_on: Callable[[Dataset], bool] | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Search:
    """Every point of a registered range, ranked on the validation split."""

    model: str
    hparams_set: str
    hparams_range: str
