"""What earlier releases stored must still open. Add a sample for each new format, and edit none.

`format_1.zip` holds the files of `tests.samples.write_problem` with a described feature folder,
their dataset, a `question_guided` run of width 8 stopped at step 30, its export, and their answers.
"""

import shutil
from pathlib import Path

import pytest

import t2t_avsd
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.data.feature_files import read_stream_description
from t2t_avsd.decoding.files import decode_split
from t2t_avsd.runs.run import Run
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.trainer import train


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
