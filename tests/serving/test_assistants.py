"""The server with each kind of assistant, and how it stops."""

import signal
import socket
import subprocess
import sys
import tempfile
import time

import httpx
import numpy as np
import pytest

import t2t_avsd

pytestmark = pytest.mark.slow

QUESTION = "What colour is the star?"


def add(client, clip):
    return client.post("/v1/videos", content=clip.read_bytes()).json()["id"]


def ask(client, video, question=QUESTION, **fields):
    return client.post(f"/v1/videos/{video}:ask", json={"question": question, **fields})


def test_a_run_is_served_and_says_what_it_does_not_know(serve, toy_run, clip_file):
    with serve(served=t2t_avsd.load(toy_run)) as client:
        video = add(client, clip_file)
        assert ask(client, video).json()["text"] == "It is white."
        reply = ask(client, video, "What colour is the heart?").json()
        assert reply["unknown_words"] == ["heart"] and "heart" in reply["warnings"][0]
        refused = ask(client, video, "asdf qwer")
        assert refused.status_code == 400 and "asdf, qwer" in refused.json()["error"]


def test_a_history_may_have_any_shape(client, clip_file):
    video, said = add(client, clip_file), [QUESTION, "it is white ."]
    roles = [{"role": "user", "content": said[0]}, {"role": "assistant", "content": said[1]}]
    histories = [[], said, [said], [{"question": said[0], "answer": said[1]}], roles]
    none, *scores = (ask(client, video, history=history).json()["score"] for history in histories)
    assert scores == pytest.approx([scores[0]] * 4) and scores[0] != pytest.approx(none)


def test_a_pretrained_model_keeps_a_clip_for_as_long_as_its_id(
    serve, tiny_assistant, clips, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    clip = clips / "long.mp4"
    expected = tiny_assistant.open(clip, ["Why?", "So."]).ask(QUESTION)
    three = clips / "a.mp4", clip, clips / "b.mp4"
    room = sum(each.stat().st_size for each in three) - 1
    with serve(served=tiny_assistant, disk_bytes=room) as client:
        first, second, third = (add(client, each) for each in three)
        assert ask(client, first).status_code == 404 and len(list(tmp_path.iterdir())) == 2
        reply = ask(client, second, history=["Why?", "So."], attention=True, evidence=True).json()
        assert (reply["text"], reply["frame_times"]) == (expected.text, list(expected.frame_times))
        assert [tuple(reason["timestamp"]) for reason in reply["reason"]] == expected.evidence
        np.testing.assert_allclose(reply["frame_attention"], expected.frame_attention, atol=1e-6)
        client.delete(f"/v1/videos/{third}")
        assert len(list(tmp_path.iterdir())) == 1
        assert "send a clip" in client.post("/v1/features", content=b"x").json()["error"]
    assert not list(tmp_path.iterdir())


# A server whose one route never ends, even when it is cancelled.
STUCK = """
import asyncio, contextlib
from t2t_avsd.asking.assistant import Assistant
from t2t_avsd.export.description import ExportDescription
from t2t_avsd.serving import app, limits, server

class Idle(Assistant):
    description, read, answer = ExportDescription("", "", [], False, {}), None, None

application = app.create_app(Idle(), limits.ServerLimits())

@application.get("/stuck")
async def stuck():
    print("stuck", flush=True)
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)

server._GRACE_SECONDS = server._LAST_SECONDS = 1
listener = server.listen("127.0.0.1", 0, None)
server.Server(application, listener, lambda url: print(url, flush=True)).run_until_stopped()
"""


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_signal_ends_the_server_whatever_it_waits_for(tmp_path, monkeypatch, is_stuck):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STUCK], **pipes) as server:
        try:
            address = "127.0.0.1", httpx.URL(server.stdout.readline().strip()).port
            with socket.create_connection(address, 60) as upload, socket.socket() as other:
                upload.sendall(b"POST /v1/videos HTTP/1.1\r\nHost: localhost\r\n")
                upload.sendall(b"Content-Length: 1000\r\n\r\nx")
                while not list(tmp_path.glob("t2t-avsd-*")):
                    assert server.poll() is None
                    time.sleep(0.01)
                if is_stuck:
                    other.connect(address)
                    other.sendall(b"GET /stuck HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    server.stdout.readline()
                server.send_signal(signal.SIGTERM)
                assert upload.recv(100).split()[1] == b"503"
                assert server.wait(30) == 0
        finally:
            server.kill()
        assert "Traceback" not in server.stderr.read()
    assert not list(tmp_path.glob("t2t-avsd-*"))
