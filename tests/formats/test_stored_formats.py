"""What earlier releases stored must still open. Add a sample for each new format, and edit none.

`format_1.zip` holds the files of `tests.samples.write_problem` with a described feature folder,
their dataset, a `question_guided` run of width 8 stopped at step 30, its export, and their answers.
`format_1_models.zip` holds those files and, for each model, such a run from 0.3.0, its export, and
the text and score of each answer on the test split, at `min_length=3,max_length=6`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import t2t_avsd
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.data.feature_files import read_stream_description
from t2t_avsd.runs.run import Run
from t2t_avsd.submissions.files import decode_split
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.trainer import train
from tests.samples import BUILT_IN_MODELS

pytestmark = pytest.mark.usefixtures("graphs_as_traced")


@pytest.fixture(scope="module", params=["format_1"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.zip"), folder)
    return folder


def test_features_and_datasets(stored):
    assert read_stream_description(stored / "files/rgb") == Stream("rgb", 5, 4.0, "sample")
    examples = Dataset.open("custom", stored / "data").read("train", ["rgb"])
    assert [e.dialogue for e in examples] == read_dialogues(stored / "files/train_set.json")


def test_a_run_gives_its_answers_and_resumes(stored):
    run = Run.open(stored / "run")
    decode_split(run.answerer(), run.dataset(stored / "data"), "test", stored / "now.json")
    assert read_dialogues(stored / "now.json") == read_dialogues(stored / "answers.json")
    resumed = train(RunRequest(stored / "run", data_dir=stored / "data"), Schedule(False, 31))
    assert resumed.progress.saved_steps == [30, 31]


def test_an_export_gives_its_answers(stored):
    first = read_dialogues(stored / "answers.json")[0]
    chat = t2t_avsd.load(stored / "export").open(stored / f"files/rgb/{first.video_id}.npy")
    assert chat.ask(first.turns[0].question).tokens == first.turns[0].answer


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.unpack_archive(Path(__file__).with_name("format_1_models.zip"), folder)
    return folder


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
def test_each_models_run_and_export_give_their_answers_and_the_run_resumes(models, name):
    run, data = Run.open(models / name / "run"), models / "data"
    stored = json.loads((models / name / "answers.json").read_text())
    examples = list(run.dataset(data).read("test", [s.name for s in run.description.streams]))
    answerer = run.answerer(run.decode_hparams("min_length=3,max_length=6"))
    for (_, turns), true in zip(answerer.answer_all(examples), stored, strict=True):
        assert [beams[0].text for beams in turns] == [text for text, _ in true]
        np.testing.assert_allclose([b[0].score for b in turns], [s for _, s in true], atol=1e-4)

    dialogue, (text, score) = examples[0].dialogue, stored[0][0]
    caption = dialogue.caption if answerer.reads_caption else ""
    chat = t2t_avsd.load(models / name / "export").open(examples[0].frames, caption=caption)
    answer = chat.ask(dialogue.turns[0].question)
    assert (answer.tokens, answer.score) == (text, pytest.approx(score, abs=1e-4))

    resumed = train(RunRequest(run.folder, data_dir=data), Schedule(False, 31))
    assert resumed.progress.saved_steps == [30, 31]
