import contextlib
import io
import itertools
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.extractors.pixels import Appearance
from t2t_avsd.runs.run import Run
from t2t_avsd.serving.videos import RECORD_BYTES
from tests.serving.helpers import until


@pytest.fixture(autouse=True)
def uploads(tmp_path, monkeypatch, toy_export):
    """The server's folder of temporary files, which every test must leave empty."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield lambda: list(tmp_path.glob("t2t-avsd-*"))
    assert not list(tmp_path.glob("t2t-avsd-*"))


class Held(Appearance):
    """Stops part of the way through each clip, until it is let go."""

    def __init__(self):
        self.reached, self.go = threading.Event(), threading.Event()

    def extract(self, pictures):
        first = list(itertools.islice(pictures, 10))
        self.reached.set()
        assert self.go.wait(60)
        return super().extract(itertools.chain(first, pictures))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def add(client, frames):
    return client.post("/v1/features", content=npy(frames)).json()["id"]


def ask(client, video, question="what colour is the star ?", **fields):
    return client.post(f"/v1/videos/{video}:ask", json={"question": question, **fields})


def assert_refused(response, status, message):
    assert response.status_code == status
    assert message in response.json()["error"]


@contextlib.contextmanager
def unfinished_post(client, path, length):
    """Declares a body, and sends one byte of it."""
    with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
        connection.sendall(head.encode() + b"x")
        yield connection


def test_concurrent_answers_equal_the_decoders(client, toy_run):
    run = Run.open(toy_run)
    examples = list(itertools.islice(run.dataset().read("test", ["appearance"]), 20))
    requests, expected = [], []
    for example, (dialogue, beams) in zip(
        examples, run.answerer(DecodeHParams()).answer_all(examples), strict=True
    ):
        video, history = add(client, example.frames["appearance"]), []
        for turn, [best, *_] in zip(dialogue.turns, beams, strict=True):
            requests.append({"video": video, "question": turn.question, "history": history})
            expected.append(best)
            history = [*history, turn.question, turn.answer]
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda request: ask(client, **request).json(), requests))
    assert [reply["answer"] for reply in replies] == [beam.text for beam in expected]
    scores = [reply["score"] for reply in replies]
    assert scores == pytest.approx([beam.score for beam in expected], abs=1e-4)


def test_a_clip_is_sent_once_asked_about_and_deleted(client, assistant, clip_file):
    response = client.post("/v1/videos", content=clip_file.read_bytes())
    video = response.json()
    assert (response.status_code, video["state"], video["rate"]) == (201, "ready", 4)
    expected = assistant.open(clip_file).ask("What colour is the star?")
    reply = ask(client, video["id"], "What colour is the star?", attention=True).json()
    assert (reply["answer"], reply["text"]) == (expected.tokens, expected.text)
    assert np.shape(reply["frame_attention"]) == (len(reply["question_tokens"]), video["rows"])
    np.testing.assert_allclose(reply["frame_attention"], expected.frame_attention, atol=1e-6)
    assert client.delete(f"/v1/videos/{video['id']}").status_code == 204
    assert_refused(ask(client, video["id"]), 404, "No video has this id")


def test_a_form_is_the_same_video_as_its_file_and_each_id_is_its_senders_own(serve, clip_file):
    extractor, clip = Held(), clip_file.read_bytes()
    extractor.go.set()
    with serve(extractors={"appearance": extractor}) as client:
        first = client.post("/v1/videos", content=clip).json()["id"]
        extractor.extract = None
        form = {"data": {"purpose": "vision"}, "files": {"video": ("é.mp4", clip)}}
        second = client.post("/v1/videos", **form).json()["id"]
        client.delete(f"/v1/videos/{first}")
        assert [ask(client, video).status_code for video in (first, second)] == [404, 200]


PART = b'--b\r\nContent-Disposition: form-data; name="file"%s\r\n\r\nclip.mp4\r\n'
FILE, END = PART % b'; filename="clip.mp4"', b"--b--\r\n"


@pytest.mark.parametrize(
    "body, message",
    [
        (PART % b"" + END, "curl -F file=@clip.mp4"),
        (FILE * 2 + END, "one file"),
        (FILE, "cut short"),
        (b"--b\r\n\0", "not the form"),
    ],
)
def test_a_bad_form_is_told_why(client, body, message):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert_refused(client.post("/v1/videos", content=body, headers=headers), 400, message)


@pytest.mark.parametrize(
    "fields, status, message",
    [
        ({"question": " "}, 400, "empty"),
        ({"question": 1}, 400, "question: Input should be a valid string"),
        ({"histroy": []}, 400, "histroy"),
        ({"history": ["a"]}, 400, "each with its answer"),
        ({"history": ["a " * 500] * 10}, 400, "4,000 words"),
        ({"question": "a" * 100_000}, 413, "100,000 bytes"),
    ],
)
def test_a_bad_question_is_told_why(client, fields, status, message):
    assert_refused(ask(client, add(client, np.ones([2, 96])), **fields), status, message)


@pytest.mark.parametrize(
    "body, message",
    [
        (npy(np.ones([2, 95])), "The file has shape [2, 95]"),
        (npy(np.full([2, 96], np.nan)), "The file holds NaN"),
        (npy(np.array([[{}] * 96])), "The file is empty, cut short, pickled"),
    ],
    ids=["width", "nan", "pickle"],
)
def test_bad_features_are_refused(client, body, message):
    assert_refused(client.post("/v1/features", content=body), 400, message)


def test_a_playlist_is_refused_and_nothing_that_it_names_is_opened(client, clip_file):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in (clip_file, f"http://127.0.0.1:{listener.getsockname()[1]}/clip.mp4"):
            for playlist in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                assert_refused(client.post("/v1/videos", content=playlist), 400, "not a video")
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert_refused(client.post("/v1/videos"), 400, "not a video")


@pytest.mark.parametrize(
    "settings, status, message",
    [
        ({"clip_seconds": 5}, 400, "limit of 5 s"),
        ({"clip_pixels": 100 * 100}, 400, "10,000 pixels"),
        ({"clip_frame_rate": 5}, 400, "5 frames a second"),
        ({"cache_bytes": RECORD_BYTES + 1}, 413, "larger than the server's cache"),
        ({"extractors": {}}, 400, "no extractor"),
    ],
)
def test_a_clip_past_a_limit_is_refused(serve, clip_file, settings, status, message):
    with serve(**settings) as client:
        assert_refused(client.post("/v1/videos", content=clip_file.read_bytes()), status, message)


def test_bodies_are_bounded_by_their_header_their_count_and_their_pauses(serve):
    with serve(upload_bytes=1000, predict_bytes=1000, silence_seconds=0.2) as client:
        for path in ("/v1/videos", "/v1/features", "/v1/models/avsd:predict"):
            for length, status in ((1001, b"413"), (1000, b"408")):
                with unfinished_post(client, path, length) as connection:
                    assert connection.recv(100).split()[1] == status
    with serve(upload_bytes=1000, predict_bytes_at_once=1000) as client:
        chunked = client.post("/v1/videos", content=iter([b"x" * 600] * 2))
        assert_refused(chunked, 413, "1,000 bytes")
        assert_refused(client.post("/v1/models/avsd:predict", content=b"x" * 1001), 503, "busy")


def test_an_abandoned_upload_gives_back_its_place(serve, uploads):
    with serve(uploads_at_once=1) as client:
        with unfinished_post(client, "/v1/videos", 1000):
            until(uploads)
        until(lambda: not uploads())
        assert ask(client, add(client, np.ones([2, 96]))).status_code == 200


def test_the_video_used_longest_ago_is_evicted(serve, assistant):
    frames = np.ones([100, 96], np.float32)
    size = RECORD_BYTES + assistant.read(frames).size
    with serve(cache_bytes=int(2.5 * size)) as client:
        first, second = add(client, frames), add(client, 2 * frames)
        ask(client, first)
        third = add(client, 3 * frames)
        statuses = [ask(client, video).status_code for video in (first, second, third)]
        assert statuses == [200, 404, 200]


def test_the_ids_of_one_video_count_against_the_cache(serve):
    with serve(cache_bytes=RECORD_BYTES + 3000) as client:
        videos = [add(client, np.ones([2, 96])) for _ in range(12)]
        assert [ask(client, videos[n]).status_code for n in (0, -1)] == [404, 200]


def test_extraction_reports_progress_has_a_queue_and_holds_up_no_question(serve, clip_file, clips):
    extractor = Held()
    with serve(extractors={"appearance": extractor}, uploads_at_once=2, reads_at_once=1) as client:

        def upload(clip=clip_file):
            return client.post("/v1/videos?wait=false", content=clip.read_bytes())

        def status(video):
            return client.get(f"/v1/videos/{video}").json()

        ready = add(client, np.ones([2, 96]))
        deleted, queued = upload().json()["id"], upload(clips / "b.mp4").json()["id"]
        assert extractor.reached.wait(60)
        assert status(deleted)["state"] == "reading" and 0 < status(deleted)["progress"] < 1
        assert status(queued)["state"] == "waiting"
        assert_refused(upload(), 503, "busy with other videos")
        assert_refused(ask(client, queued), 409, "still being read")
        assert ask(client, ready).status_code == 200

        client.delete(f"/v1/videos/{deleted}")
        extractor.go.set()
        until(lambda: status(queued)["state"] == "ready")
        assert ask(client, deleted).status_code == 404


def test_shutdown_abandons_an_extraction(serve, clip_file):
    extractor = Held()
    with serve(extractors={"appearance": extractor}) as client, ThreadPoolExecutor() as pool:
        upload = pool.submit(client.post, "/v1/videos", content=clip_file.read_bytes())
        assert extractor.reached.wait(60)
        client.server.should_exit = True
        until(lambda: "shutting down" in client.post("/v1/features?wait=false", content=b"x").text)
        extractor.go.set()
        assert_refused(upload.result(), 503, "shutting down")
