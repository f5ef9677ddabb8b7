import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
FOLDERS = ("t2t_avsd", "problems", "models", "hparams")
MODULES = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_no_module_imports_what_windows_lacks():
    assert MODULES
    assert [path for path in MODULES if UNIX_ONLY.intersection(imported(path))] == []


def test_no_two_packages_import_each_other():
    def package(path):
        return next(part for part in path.relative_to(ROOT).parts if part != "t2t_avsd")

    uses = {
        (package(path), name.split(".")[1])
        for path in MODULES
        for name in imported(path)
        if name.startswith("t2t_avsd.")
    }
    assert ("training", "runs") in uses
    assert [(a, b) for a, b in uses if a < b and (b, a) in uses] == []


def test_no_test_imports_a_benchmark():
    names = {name for path in (ROOT / "tests").rglob("*.py") for name in imported(path)}
    assert "pytest" in names and not [name for name in names if name.startswith("benchmarks")]
