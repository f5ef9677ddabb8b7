import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

PREDICT = "/v1/models/avsd:predict"
INPUTS = {
    "question": ["What colour is the star?", "my name ?", "Où?"],
    "history": [["", "", "", ""], ["my name is ben .", "it is red .", "", ""], ["a", "", "b", ""]],
    "frames": np.random.default_rng(0).random([3, 7, 96], np.float32).tolist(),
    "frame_count": [6, 3, 1],
}


@pytest.fixture(scope="module")
def session_run(toy_export):
    """Runs a signature as TensorFlow Serving does: in a session, by its tensors' names."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], str(toy_export))

        def run(name, inputs):
            signature = loaded.signature_def[name]
            fetches = {key: info.name for key, info in signature.outputs.items()}
            feeds = {info.name: inputs[key] for key, info in signature.inputs.items()}
            return session.run(fetches, feeds)

        yield run


def rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def assert_same(served, expected):
    assert served.keys() == expected.keys()
    for name, array in expected.items():
        if array.dtype == object:
            assert served[name] == np.vectorize(bytes.decode)(array).tolist()
        else:
            np.testing.assert_allclose(np.array(served[name], array.dtype), array, 0, 1e-4)
            assert np.shape(served[name]) == array.shape


@pytest.mark.parametrize("signature", ["serving_default", "encode_video", "answer"])
def test_both_forms_give_what_a_session_gives(client, session_run, signature):
    video = {name: array.tolist() for name, array in session_run("encode_video", INPUTS).items()}
    inputs = {
        "serving_default": INPUTS,
        "encode_video": {name: INPUTS[name] for name in ("frames", "frame_count")},
        "answer": {"question": INPUTS["question"], "history": INPUTS["history"], **video},
    }[signature]
    expected = session_run(signature, inputs)

    reply = client.post(PREDICT, json={"signature_name": signature, "inputs": inputs}).json()
    assert_same(reply["outputs"], expected)
    reply = client.post(PREDICT, json={"signature_name": signature, "instances": rows(inputs)})
    served = reply.json()["predictions"]
    assert_same({name: [row[name] for row in served] for name in served[0]}, expected)


def test_base64_a_version_no_history_and_no_content_type(client, session_run):
    inputs = INPUTS | {"history": [[], [], []]}
    encoded = [{"b64": base64.b64encode(text.encode()).decode()} for text in INPUTS["question"]]
    body = json.dumps({"signature_name": "", "inputs": inputs | {"question": encoded}})
    reply = client.post("/v1/models/avsd/versions/1:predict", content=body).json()
    assert_same(reply["outputs"], session_run("serving_default", inputs))


@pytest.mark.parametrize("model", ["/v1/models/avsd", "/v1/models/avsd/versions/1"])
def test_status_and_metadata(client, model):
    healthy = {"error_code": "OK", "error_message": ""}
    assert client.get(model).json() == {
        "model_version_status": [{"version": "1", "state": "AVAILABLE", "status": healthy}]
    }
    metadata = client.get(f"{model}/metadata").json()
    assert metadata["model_spec"] == {"name": "avsd", "signature_name": "", "version": "1"}
    signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["method_name"] == "tensorflow/serving/predict"
    assert signature["inputs"]["question"] == {
        "dtype": "DT_STRING",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
        "name": "serving_default_question:0",
    }


@pytest.mark.parametrize(
    "path, servable", [("half", "Latest(half)"), ("avsd/versions/2", "Specific(avsd, 2)")]
)
def test_another_model_is_not_found(client, path, servable):
    response = client.post(f"/v1/models/{path}:predict", json={"inputs": INPUTS})
    assert response.status_code == 404
    assert response.json() == {"error": f"Servable not found for request: {servable}"}


def changed(**inputs):
    return {"inputs": INPUTS | inputs}


BAD = [
    ("{", "not JSON"),
    ("[" * 10_000, "not JSON"),
    ([], "either 'instances' or 'inputs'"),
    ({"inputs": INPUTS, "instances": rows(INPUTS)}, "either 'instances' or 'inputs'"),
    ({"inputs": INPUTS, "signature_name": ["x"]}, "answer, encode_video, serving_default"),
    ({"instances": []}, "1 to 32"),
    ({"instances": rows(INPUTS) * 11}, "1 to 32"),
    ({"instances": [{"question": "a"}]}, "exactly frame_count, frames, history, question"),
    ({"inputs": [1]}, "an object with"),
    (changed(question=["a"]), "same number of rows"),
    (changed(question=["a", "b", 3]), "question must be string"),
    (changed(question=["a", "b", {"b64": "/w=="}]), "question must be string"),
    (changed(question=["a", "b", " "]), "empty"),
    (changed(history=[[], [], ["a", "b"]]), "padded to one length"),
    (changed(history=[["a"] * 200] * 3), "up to 99 questions"),
    (changed(history=[["a " * 500] * 10] * 3), "4,000 words"),
    (changed(frames=[[[0.0] * 95]] * 3), "shape [any, any, 96]"),
    (changed(frames=[[["0"] * 96] * 7] * 3), "frames must be float32"),
    (changed(frames=[[[float("nan")] * 96] * 7] * 3), "NaN"),
    (changed(frames=[[[1e39] * 96] * 7] * 3), "infinity"),
    (changed(frames=[[[3e38] * 96] * 7] * 3), "overflow"),
    (changed(frame_count=[1, 1, 8]), "from 1 to 7"),
    (changed(frame_count=[1, 1, 0]), "from 1 to 7"),
    (changed(frame_count=[1, 1, 1.5]), "must be int32"),
    (changed(frame_count=[1, 1, 2**40]), "must be int32"),
]


def test_bad_requests_are_told_why_and_leave_the_good_ones_among_them_alone(client, session_run):
    def post(body):
        return client.post(PREDICT, content=body if isinstance(body, str) else json.dumps(body))

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(post, [body for bad, _ in BAD for body in (bad, changed())]))
    expected = session_run("serving_default", INPUTS)
    for (_, message), bad, good in zip(BAD, responses[::2], responses[1::2], strict=True):
        assert bad.status_code == 400, message
        assert message in bad.json()["error"]
        assert_same(good.json()["outputs"], expected)
