import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import t2t_avsd
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.errors import UserError
from t2t_avsd.export.exporter import export
from t2t_avsd.runs.averaging import average_checkpoints
from t2t_avsd.runs.run import Run

pytestmark = pytest.mark.slow

# Through the session loader, which TensorFlow Serving's is the twin of, and through the newer one.
CLIENT = """
import json, sys
sys.modules["t2t_avsd"] = None  # Any import of it now fails.
import numpy as np, tensorflow as tf

inputs = dict(np.load("inputs.npz"))
signatures = tf.saved_model.load("moved").signatures
tensors = {name: tf.constant(value) for name, value in inputs.items()}
video = signatures["encode_video"](frames=tensors["frames"], frame_count=tensors["frame_count"])
halves = signatures["answer"](question=tensors["question"], history=tensors["history"], **video)

with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], "moved")
    served = graph.signature_def["serving_default"]
    feeds = {served.inputs[name].name: value for name, value in inputs.items()}
    whole = session.run({name: output.name for name, output in served.outputs.items()}, feeds)
for name, value in whole.items():
    if value.dtype == object:
        assert (value == halves[name].numpy()).all()
        whole[name] = value.astype(str)
    else:
        assert np.allclose(value, halves[name], atol=1e-5)
print(json.dumps({name: value.tolist() for name, value in whole.items()}))
"""


def test_a_moved_export_gives_the_decoders_answers_without_this_package(
    toy_export, toy_run, toy_data, tmp_path
):
    examples = list(Dataset.open("toy", toy_data).read("test", ["appearance"], range(6)))
    expected = [
        b[0] for _, turns in Run.open(toy_run).answerer().answer_all(examples) for b in turns
    ]
    rows = []
    for example in examples:
        frames, said = example.frames["appearance"], []
        padded = np.pad(frames, [(0, 60 - len(frames)), (0, 0)], constant_values=np.nan)
        for turn in example.dialogue.turns:
            typed = turn.question.capitalize().replace(" ?", "?")
            rows.append((typed, [*said, *[""] * 13][:13], padded, np.int32(len(frames))))
            said += [turn.question, turn.answer]
    names = "question", "history", "frames", "frame_count"
    np.savez(tmp_path / "inputs.npz", **dict(zip(names, zip(*rows, strict=True), strict=True)))
    shutil.copytree(toy_export, tmp_path / "moved")

    client = subprocess.run([sys.executable, "-c", CLIENT], cwd=tmp_path, capture_output=True)
    assert client.returncode == 0, client.stderr.decode()
    outputs = json.loads(client.stdout)
    assert outputs["answer"] == [beam.text for beam in expected]
    np.testing.assert_allclose(outputs["score"], [beam.score for beam in expected], atol=1e-4)
    tokens = np.array(outputs["question_tokens"])
    assert " ".join(tokens[0]).strip() == f"{examples[0].dialogue.turns[0].question} <eos>"
    np.testing.assert_allclose(np.sum(outputs["frame_attention"], 2), tokens != "", atol=1e-5)


def test_an_export_has_no_cudnn_xla_or_python_op(toy_export):
    saved = saved_model_pb2.SavedModel.FromString((toy_export / "saved_model.pb").read_bytes())
    functions = saved.meta_graphs[0].graph_def.library.function
    nodes = [node for function in functions for node in function.node_def]
    assert any(node.op == "StaticRegexReplace" for node in nodes)
    assert not any(word in node.op for node in nodes for word in ("Cudnn", "Xla", "PyFunc"))
    assert not any(part.attr["_XlaMustCompile"].b for part in [*nodes, *functions])


def test_inputs_that_do_not_line_up_are_refused(toy_export):
    serve = tf.saved_model.load(str(toy_export)).signatures["serving_default"]
    good = {"question": ["a"], "history": [[""]], "frames": tf.ones([1, 2, 96]), "frame_count": [2]}
    for change, message in [
        ({"frame_count": [3]}, "frame count"),
        ({"question": ["a", "b"]}, "row"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            serve(**{name: tf.constant(value) for name, value in (good | change).items()})


def test_an_averaged_run_of_two_streams_and_a_caption_exports(train_bigram, small_data, tmp_path):
    train_bigram(hparams="learning_rate=0.1,warmup_steps=0")
    assert average_checkpoints(tmp_path / "run", tmp_path / "mean", n=2) == [8, 12]
    run, mean = Run.open(tmp_path / "run"), Run.open(tmp_path / "mean")
    early, late = (run.read(run.checkpoints.path(step)).weights for step in (8, 12))
    for name, weight in mean.read(mean.checkpoints.default()).weights.items():
        np.testing.assert_allclose(weight, (early[name] + late[name]) / 2, atol=1e-7)

    export(mean, tmp_path / "export")
    example = Dataset.open("custom", small_data).find("test", ["audio", "rgb"])
    [(dialogue, [[best, *_], *_])] = mean.answerer().answer_all([example])
    chat = t2t_avsd.load(tmp_path / "export").open(example.frames, caption=dialogue.caption)
    answer = chat.ask(dialogue.turns[0].question)
    assert (answer.tokens, answer.score) == (best.text, pytest.approx(best.score, abs=1e-5))

    (tmp_path / "export/assets.extra/notes.txt").write_text("mine")
    for folder, message in [("export", "--overwrite"), ("run", "is not empty")]:
        with pytest.raises(UserError, match=message):
            export(run, tmp_path / folder)
    export(run, tmp_path / "export", overwrite=True)
    assert (tmp_path / "export/assets.extra/notes.txt").read_text() == "mine"
    with pytest.raises(UserError, match="--warm_start_from"):
        train_bigram("mean", train_steps=20)
