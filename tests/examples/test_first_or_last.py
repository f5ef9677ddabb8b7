import csv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "first_or_last"


def test_it_is_under_60_lines():
    assert len((EXAMPLE / "__init__.py").read_text().splitlines()) < 60


def test_its_model_learns_the_order_that_the_papers_cannot_see(command, tmp_path):
    result = command(
        "experiment",
        f"--t2t_usr_dir={EXAMPLE}",
        "--experiment=order",
        "--problem=first_or_last",
        "--generate_data",
        f"--data_dir={tmp_path / 'data'}",
        f"--output_dir={tmp_path / 'order'}",
        "--num_seeds=1",
        "--novalidate",
    )
    assert "# Frames as a set, and in order" in result.stdout
    with (tmp_path / "order" / "order.csv").open() as file:
        cider = {row["system"]: row for row in csv.DictReader(file) if row["score"] == "CIDEr"}
    # 1,000 is every answer right, and the commonest colour of a video is right about half the time.
    assert float(cider["Timed"]["mean"]) > 900
    assert float(cider["Paper"]["mean"]) < 700
    assert cider["Timed"]["significant"] == "True"
