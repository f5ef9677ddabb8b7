"""Typed, frozen settings, which `name=value,name=value` text can override."""

import dataclasses
import math
import re
import typing
from collections.abc import Mapping
from typing import Any, Literal, Self

from t2t_avsd.errors import UserError, unknown_name

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Settings:
    """A field is a bool, int, float, str, or a Literal of strings. No number is negative."""

    def __post_init__(self) -> None:
        for name, kind in typing.get_type_hints(type(self)).items():
            value = getattr(self, name)
            if typing.get_origin(kind) is Literal:
                if value not in typing.get_args(kind):
                    raise unknown_name(name, str(value), typing.get_args(kind))
            elif not _is_of_kind(value, kind):
                raise UserError(f"{name} must be {_KINDS[kind]}, not {value!r}.")
            elif kind in (int, float):
                self.require(name, 0 <= value < math.inf, "finite and not negative")

    def require(self, name: str, holds: bool, condition: str) -> None:
        if not holds:
            raise UserError(f"{name} must be {condition}, not {getattr(self, name)!r}.")

    def replace(self, **changes: Any) -> Self:
        return self.updated(changes)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        for name in changes.keys() - self.as_dict().keys():
            raise unknown_name("hparam", name, self.as_dict())
        return dataclasses.replace(self, **changes)

    def override(self, text: str) -> Self:
        """Applies Tensor2Tensor's syntax: `dropout=0.1,use_history=false`."""
        kinds = typing.get_type_hints(type(self))
        changes: dict[str, Any] = {}
        for assignment in filter(None, map(str.strip, text.split(","))):
            match = re.fullmatch(r"(\w+)\s*=\s*(.*)", assignment)
            if not match:
                raise UserError(f"Cannot read the override {assignment!r}: write name=value.")
            name, value = match.groups()
            if name in changes:
                raise UserError(f"{name} is overridden twice.")
            changes[name] = _parse(value, kinds.get(name))
        return self.updated(changes)

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def _is_of_kind(value: Any, kind: type) -> bool:
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, (int, float) if kind is float else kind)


def _parse(text: str, kind: Any) -> Any:
    """Text that is not of its field's kind stays text, for the type check to report."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    try:
        return kind(text) if kind in (int, float) else text
    except ValueError:
        return text
