"""The published outputs of AVSD systems get their published scores."""

import ast
import json

import numpy as np
import pytest

from t2t_avsd.scoring.evaluation import score_files
from t2t_avsd.scoring.protocols import PROTOCOLS

DSTC7_ROWS = {
    "dstc7_baseline_i3d_rgb-i3d_flow": "0.621 0.480 0.379 0.305 0.217 0.481 0.733",
    "dstc7_hear": "0.791 0.665 0.558 0.470 0.313 0.622 1.394",
}


def row(system, digits=3):
    return " ".join(f"{score:.{digits}f}" for score in system.scores.values())


def test_dstc7_rows_and_the_score_of_every_answer(real_data):
    references = real_data / "eval/test_set4DSTC7-AVSD_multiref.json"
    outputs = [real_data / f"eval/{name}.json" for name in DSTC7_ROWS]
    evaluation = score_files(outputs, references, "dstc7")
    assert [row(system) for system in evaluation.systems] == list(DSTC7_ROWS.values())
    assert (len(evaluation.targets), evaluation.references_per_answer) == (1710, 6)

    ids = {image["name"]: image["id"] for image in json.loads(references.read_text())["images"]}
    order = [ids[f"{target.video_id}_{target.number - 1}"] for target in evaluation.targets]
    for system in evaluation.systems:
        lines = system.path.with_suffix(".eval").read_text().splitlines()
        records = [ast.literal_eval(line.split(" ", 1)[1]) for line in lines if "image_id" in line]
        published = {record["image_id"]: record for record in records}
        for key, scores in system.answer_scores().items():
            expected = [published[i][key] for i in order]
            np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-6, err_msg=key)


@pytest.mark.parametrize(
    ("protocol", "output", "references", "digits", "expected"),
    [
        (
            "dstc8",
            "eval/dstc8_baseline_i3d_rgb-i3d_flow.json",
            "eval/test_set4DSTC8-AVSD_multiref.json",
            3,
            "0.614 0.467 0.365 0.289 0.210 0.480 0.651",
        ),
        (
            "prototype_nlgeval",
            "eval/prototype_released_baseline.json",
            "avsd/test_set.json",
            5,
            "0.27045 0.17222 0.11836 0.08519 0.11581 0.29203 0.78996",
        ),
    ],
)
def test_other_rows(real_data, protocol, output, references, digits, expected):
    evaluation = score_files([real_data / output], real_data / references, protocol)
    assert row(evaluation.systems[0], digits) == expected
    assert not evaluation.tokenized


def test_dstc10_references_are_scored_as_released(real_data, dialogue_file):
    references = real_data / "avsd/test_set4DSTC10-AVSD_multiref+reason.json"
    videos = [dialogue["image_id"] for dialogue in json.loads(references.read_text())["dialogs"]]
    hypotheses = dialogue_file(*((video, {"answer": "yes"}) for video in videos))
    evaluation = score_files([hypotheses], references, "dstc10", ["iou"])
    assert (len(evaluation.targets), evaluation.references_per_answer) == (1804, 6)
    assert evaluation.systems[0].scores == {"IoU-1": 0, "IoU-2": 0}
    assert not evaluation.tokenized


@pytest.mark.parametrize("name", ["dstc7", "dstc8", "dstc10"])
def test_stop_words_are_the_released_lists(real_data, name):
    released = (real_data / f"eval/stopwords_{name}.txt").read_text().splitlines()
    assert list(PROTOCOLS[name].stop_words) == released
