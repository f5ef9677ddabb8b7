"""Keeps a row's runs from being reported, or resumed, once their model's code has changed."""

import ast
import contextlib
import hashlib
import sys
from pathlib import Path

from t2t_avsd import registry
from t2t_avsd.errors import UserError
from t2t_avsd.experiments.folder import read_stored, taking_turns, write_stored
from t2t_avsd.runs.run import Run
from t2t_avsd.training.options import RunRequest

CODE_FILE = "code.json"
# What these return is compared by value, so that rows can be added beside a model.
_SETTINGS = ("register_experiment", "register_hparams", "register_ranged_hparams")


def code_digest(model: str) -> str | None:
    """Of the package that defines a user's model. None for a model that is built in."""
    name = registry.models[model].__module__.partition(".")[0]
    file = getattr(sys.modules[name], "__file__", None)
    if name == "t2t_avsd" or not file:
        return None
    path = Path(file)
    files = path.parent.rglob("*.py") if path.name == "__init__.py" else [path]
    modules = (f for f in files if all(map(str.isidentifier, _parts(f, path.parent))))
    return hashlib.sha256(repr([_code(module) for module in sorted(modules)]).encode()).hexdigest()


def record_code(run: RunRequest, digest: str | None, keep_runs: bool = False) -> None:
    """Notes the code of the run's row, or refuses it if the row was started with other code."""
    if digest is None:
        return
    row = run.output_dir.parent
    with taking_turns(row.parent, "settings"):
        stored = read_stored(row / CODE_FILE).get("digest")
        if stored not in (None, digest) and not keep_runs and any(map(Run.exists, row.iterdir())):
            raise UserError(
                f"The code of the model {run.model} has changed since {row} was started. Delete "
                "that folder to train it again or, if no result can differ, give --keep_runs."
            )
        if stored != digest:
            write_stored(row / CODE_FILE, {"digest": digest})


def _parts(file: Path, package: Path) -> tuple[str, ...]:
    return file.relative_to(package).with_suffix("").parts


def _code(module: Path) -> str | bytes:
    """Without its comments, its layout and its settings."""
    with contextlib.suppress(SyntaxError):  # A draft that nothing imports.
        statements = ast.parse(module.read_bytes()).body
        return "\n".join(ast.unparse(each) for each in statements if not _is_setting(each))
    return module.read_bytes()


def _is_setting(statement: ast.stmt) -> bool:
    decorators = getattr(statement, "decorator_list", ())
    return any(name in ast.unparse(each) for each in decorators for name in _SETTINGS)
