import os
import subprocess
import sys
from pathlib import Path

import pytest

from t2t_avsd import runtime

runtime.start_tensorflow()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public AVSD files that docs/testing.md describes."""
    folder = os.environ.get("T2T_AVSD_TEST_DATA")
    if not folder:
        pytest.skip("T2T_AVSD_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def command():
    """Runs an installed command: command("score", "--json") is `t2t-avsd-score --json`."""

    def run(name, *arguments, status=0, **options):
        program = Path(sys.executable).with_name(f"t2t-avsd-{name}")
        result = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, **options
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
