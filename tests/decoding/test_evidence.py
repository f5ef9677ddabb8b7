import json
from dataclasses import replace

import numpy as np
import pytest

from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.evidence import evidence_spans
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.submissions.files import decode_file
from tests.samples import small_model


def looking_at(*rows, frames=20):
    attention = np.full((len(rows), frames), 1e-6, np.float32)
    for weights, row in zip(attention, rows, strict=True):
        weights[list(row)] = 1
    return attention / attention.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("attention", "spans"),
    [
        (looking_at(range(2, 6), range(10, 14)), [(1, 3), (5, 7)]),
        (looking_at(range(2, 6), range(20), range(20)), [(1, 3)]),
        (looking_at(range(20)), [(0, 10)]),
        (looking_at([0, 1, 3, 4, 9], frames=100), [(0, 2.5), (4.5, 5)]),
        (looking_at([0], frames=1), [(0, 0.5)]),
        (np.zeros((3, 0), np.float32), []),
    ],
)
def test_spans_cover_where_the_focused_words_look(attention, spans):
    assert evidence_spans(attention, rate=2.0) == spans


@pytest.mark.slow
def test_a_submission_holds_the_models_evidence_and_never_the_true(small_files, tmp_path):
    true = [{"timestamp": [70, 80], "sentence": "c"}]
    turns = [{"question": "a", "answer": text, "reason": true} for text in ("b", "__UNDISCLOSED__")]
    source, out = tmp_path / "test.json", tmp_path / "out.json"
    source.write_text(json.dumps({"dialogs": [{"image_id": "test0", "dialog": turns}]}))
    model, hparams = small_model(), DecodeHParams(max_length=1)

    def submitted(gives_evidence):
        decode_file(Answerer(model, hparams, gives_evidence), source, small_files, out)
        earlier, last = json.loads(out.read_text())["dialogs"][0]["dialog"]
        assert earlier == turns[0]
        return last

    assert submitted(False).keys() == {"question", "answer"}
    with pytest.raises(UserError, match="--extractor"):
        submitted(True)
    model.streams[0] = replace(model.streams[0], rate=2.0)
    times = [time for reason in submitted(True)["reason"] for time in reason["timestamp"]]
    assert times == sorted(times) and times[-1] <= len(np.load(small_files / "rgb/test0.npy")) / 2
