"""Problems, models, hparams sets and ranges, experiments and feature extractors, by name.

The engine reaches the plug-in folders through this module alone, as it reaches a user's folder.
"""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

from t2t_avsd.errors import UserError, unknown_name

Entry = TypeVar("Entry", bound=Callable[..., Any])


class Registry:
    """Classes or functions of one kind. The built-in ones are imported at the first look-up."""

    def __init__(self, kind: str, builtin_package: str) -> None:
        self.kind = kind
        self._builtin_package = builtin_package
        self._entries: dict[str, Any] = {}

    @overload
    def register(self, entry_or_name: str) -> Callable[[Entry], Entry]: ...
    @overload
    def register(self, entry_or_name: Entry) -> Entry: ...
    def register(self, entry_or_name: Any) -> Any:
        """A decorator, bare or given a name. The default is the entry's own, in snake_case."""
        if isinstance(entry_or_name, str):
            return lambda entry: self._add(entry_or_name, entry)
        return self._add(_snake_case(entry_or_name.__name__), entry_or_name)

    def _add(self, name: str, entry: Entry) -> Entry:
        if name in self._entries:
            owner = self._entries[name].__module__
            raise UserError(f"The {self.kind} {name!r} is in both {owner} and {entry.__module__}.")
        self._entries[name] = entry
        return entry

    def names(self) -> list[str]:
        importlib.import_module(self._builtin_package)
        return sorted(self._entries)

    def __getitem__(self, name: str) -> Any:
        if name not in self.names():
            raise unknown_name(self.kind, name, self.names())
        return self._entries[name]


problems = Registry("problem", "t2t_avsd.problems")
models = Registry("model", "t2t_avsd.models")
hparams_sets = Registry("hparams set", "t2t_avsd.hparams")
hparams_ranges = Registry("hparams range", "t2t_avsd.hparams")
experiments = Registry("experiment", "t2t_avsd.hparams")
pretrained = Registry("pretrained model", "t2t_avsd.models")
extractors = Registry("feature extractor", "t2t_avsd.extractors")

register_problem = problems.register
register_model = models.register
register_pretrained = pretrained.register
register_hparams = hparams_sets.register
register_ranged_hparams = hparams_ranges.register
register_experiment = experiments.register
register_extractor = extractors.register


def help_text() -> str:
    """Every registered name, with the first line of its docstring."""
    sections = []
    trainable = problems, models, hparams_sets, hparams_ranges, experiments
    for registry in (*trainable, pretrained, extractors):
        width = max(map(len, registry.names()), default=0)
        lines = [f"{registry.kind.capitalize()}s:"]
        for name in registry.names():
            summary = (inspect.getdoc(registry[name]) or "").partition("\n")[0]
            lines.append(f"  {name:{width}}  {summary}".rstrip())
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def import_usr_dir(folder: Path) -> None:
    """Imports a user's folder as a package, so that its `__init__.py` registers what it holds."""
    init = folder.resolve() / "__init__.py"
    if not init.is_file():
        raise UserError(f"--t2t_usr_dir must be a folder with an __init__.py: {init} is missing.")
    name = init.parent.name
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(init):
            return
        raise UserError(f"--t2t_usr_dir has the name of the Python module {name!r}: rename it.")
    spec = importlib.util.spec_from_file_location(name, init)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
