import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_no_module_imports_what_windows_lacks():
    folders = [ROOT / name for name in ("t2t_avsd", "problems", "models", "hparams")]
    modules = [path for folder in folders for path in folder.rglob("*.py")]
    assert modules
    assert [path for path in modules if UNIX_ONLY.intersection(imported(path))] == []
