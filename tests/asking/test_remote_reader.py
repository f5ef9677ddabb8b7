"""The reader on another server, against a stand-in that fails as real servers do."""

import base64
import io
import json
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

import t2t_avsd
from t2t_avsd.asking.answer import Usage
from t2t_avsd.asking.assistant import Query
from t2t_avsd.asking.remote import KEY_VARIABLE, ReaderError, Remote
from t2t_avsd.asking.writing import Writing
from t2t_avsd.models.vlm.remote_reader import RemoteReader
from tests import tiny_vlm

KEY = "a-secret-key"
USAGE = {"prompt_tokens": 9, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 4}}


def chunk(content=None, finish_reason=None):
    delta = {} if content is None else {"content": content}
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def events(*chunks, end="done"):
    """A streamed reply. It ends with [DONE], "closed" without it, "reset" or "silent"."""

    def reply(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream")
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        lines = [each if isinstance(each, str) else json.dumps(each) for each in chunks]
        for line in lines + ["[DONE]"] * (end == "done"):
            event = f"data: {line}\n\n".encode()
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        if end == "silent":
            silence(handler)
        elif end != "reset":
            handler.wfile.write(b"0\r\n\r\n")

    return reply


def refusal(status, message, **fields):
    def reply(handler):
        body = json.dumps({"error": {"message": message, "param": None, **fields}}).encode()
        handler.send_response(status)
        handler.send_header("Content-Type", "application/json")
        handler.send_header("Content-Length", str(len(body)))
        handler.send_header("Retry-After-Ms", "1")
        handler.end_headers()
        handler.wfile.write(body)

    return reply


def silence(handler):
    handler.rfile.read()  # Until the client hangs up.


FINE = events(*map(chunk, ["", " It", " is", " red."]), chunk(None, "stop"), {"usage": USAGE})
BUSY = refusal(429, "Rate limit reached for requests", code="rate_limit_exceeded")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        assert self.path == "/v1/chat/completions"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body | {"authorization": self.headers["Authorization"]})
        replies, self.close_connection = self.server.replies, True
        (replies.pop(0) if replies[1:] else replies[0])(self)

    def end_headers(self):
        self.send_header("Connection", "close")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def other():
    """It gives its `replies` in turn, and the last one from then on."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def loaded(other, tiny_weights):
    guide = {"weights_dir": tiny_weights, "hparams": f"guide={tiny_vlm.GUIDE}"}
    return t2t_avsd.load(reader_url=other.url, reader_model="big", **guide)


@pytest.fixture
def assistant(loaded, other, monkeypatch):
    """With a reader that has learnt nothing of the server yet."""
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    other.requests, other.replies = [], [FINE]
    loaded.reader = RemoteReader(Remote(other.url, "big"), loaded.search)
    return loaded


def pictures(request):
    parts = [p for m in request["messages"] if isinstance(m["content"], list) for p in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    files = [base64.b64decode(url.removeprefix("data:image/jpeg;base64,")) for url in urls]
    return [np.asarray(Image.open(io.BytesIO(file)), float) for file in files]


def test_the_guides_frames_are_sent_and_the_reply_is_streamed(
    assistant, other, tiny_assistant, clips
):
    chat = assistant.open(clips / "long.mp4")
    assert list(chat.stream("What colour is the star?")) == ["It", " is", " red."]
    [answer], [first] = chat.answers, other.requests
    local = tiny_assistant.open(clips / "long.mp4").ask("What colour is the star?")
    assert (answer.frame_times, answer.evidence) == (local.frame_times, local.evidence)
    assert (answer.score, answer.usage) == (None, Usage(9, 3, 4))
    assert (first["model"], first["authorization"]) == ("big", f"Bearer {KEY}")
    shown = chat.video.pictures_at(answer.frame_times, (512, 512))
    assert np.abs(np.subtract(pictures(first), shown)).mean() < 2

    query = Query(chat.video, "Why?", chat.history, system="Be brief.")
    assistant.answer([query._replace(writing=Writing(7, ("x",), 0.5, 3))])
    second = other.requests[1]
    assert second["messages"][:3] == [
        {"role": "system", "content": "Be brief."},
        *first["messages"],
        {"role": "assistant", "content": "It is red."},
    ]
    assert [second[key] for key in ("max_tokens", "stop", "temperature", "seed")] == [
        7,
        ["x"],
        0.5,
        3,
    ]


def test_openais_own_key_is_not_sent(assistant, other, clips, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assistant.reader = RemoteReader(Remote(other.url, "big"), assistant.search)
    assistant.open(clips / "a.mp4").ask("Why?")
    assert KEY not in json.dumps(other.requests[0])


def test_a_busy_server_is_tried_again(assistant, other, clips):
    other.replies = [BUSY, BUSY, FINE]
    assert assistant.open(clips / "a.mp4").ask("Why?").text == "It is red."


@pytest.mark.parametrize("name", ["a", "long"])
@pytest.mark.parametrize(
    "message, most",
    [
        ("At most 3 image(s) may be provided in one prompt. (parameter=image)", 3),  # vLLM
        ("this model only supports one image while more than one image requested", 1),  # Ollama
    ],
)
def test_a_limit_on_images_is_learnt_once_and_kept(assistant, other, clips, name, message, most):
    other.replies = [refusal(400, message, type="BadRequestError"), FINE]
    chat = assistant.open(clips / f"{name}.mp4")
    answers = [chat.ask(question) for question in ("What happens?", "Is the star big?", "At 0:01?")]
    refused, *sent = (len(pictures(request)) for request in other.requests)
    assert refused > most == sent[0] >= max(sent) and min(sent) > 0
    assert sent == [len(answer.frame_times) for answer in answers]
    assert f"limit on pictures is {most}" in answers[0].warnings[0]


def test_a_conversation_too_long_for_the_server_lets_go_of_old_frames(assistant, other, clips):
    message = "request (4165 tokens) exceeds the available context size (4096 tokens)"
    too_long = refusal(400, message, type="exceed_context_size_error")  # llama.cpp
    other.replies = [too_long, FINE, too_long]
    chat = assistant.open(clips / "long.mp4", ["What happens?", "Much."])
    assert "let go of its 8 oldest" in chat.ask("At 1:00?").warnings[0]
    assert len(pictures(other.requests[0])) - len(pictures(other.requests[1])) == 8
    with pytest.raises(t2t_avsd.UserError, match=r"outgrown the reader.*4096 tokens"):
        chat.ask("Why?")


@pytest.mark.parametrize(
    "reply, message",
    [
        (BUSY, "answered 429: 'Rate limit reached"),
        (refusal(401, f"Incorrect API key provided: {KEY}"), f"key goes in {KEY_VARIABLE}"),
        (refusal(400, "At most 0 image(s) may be provided in one prompt."), "At most 0"),
        (events(chunk(""), chunk(None, "stop")), "an empty reply"),
        (events(chunk(None, "length")), "longer max_length"),
        (events(chunk("It"), chunk(None, "content_filter")), "content filter"),
        (events(chunk("It"), end="closed"), "broke off"),
        (events(chunk("It"), end="reset"), "broke off"),
        (events(chunk("It"), {"error": {"message": f"No memory, {KEY}"}}), "No memory"),
        (events("<html>"), "other than a chat completion"),
        (events(chunk("x" * 20_001)), "over 20,000 characters"),
    ],
)
def test_a_failure_is_named_and_the_chat_goes_on(assistant, other, clips, reply, message):
    chat, other.replies = assistant.open(clips / "a.mp4"), [reply]
    with pytest.raises(ReaderError, match=message) as failure:
        chat.ask("Why?")
    assert KEY not in "".join(traceback.format_exception(failure.value))
    other.replies = [FINE]
    chat.ask("Who?")
    assert chat.history == ["Who?", "It is red."]


@pytest.mark.parametrize("reply", [silence, events(chunk("It"), end="silent")])
def test_a_silent_server_is_given_up_on(assistant, other, clips, reply):
    assistant.reader = RemoteReader(Remote(other.url, "big", 0.1), assistant.search)
    other.replies = [reply]
    with pytest.raises(ReaderError, match=r"did not answer in time: 0\.1 s"):
        assistant.open(clips / "a.mp4").ask("Why?")


def test_a_server_that_is_down_is_named(assistant, clips):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        assistant.reader = RemoteReader(Remote(url, "big"), assistant.search)
        with pytest.raises(ReaderError, match=f"{url} cannot be reached"):
            assistant.open(clips / "a.mp4").ask("Why?")


@pytest.mark.parametrize(
    "url, settings, message",
    [
        ("localhost:{port}", {}, "must be like"),
        ("http://127.0.0.1:port/v1", {}, "must be like"),
        (f"http://me:{KEY}@127.0.0.1:{{port}}/v1", {}, "no password"),
        ("", {}, "needs both"),
        ("http://127.0.0.1:{port}/v1", {"folder": "run"}, "either"),
        ("http://127.0.0.1:{port}/v1", {"decode_hparams": "beam_size=3"}, "no beam_size"),
    ],
)
def test_bad_settings_are_refused(other, url, settings, message):
    with pytest.raises(t2t_avsd.UserError, match=message) as failure:
        t2t_avsd.load(reader_url=url.format(port=other.server_port), reader_model="big", **settings)
    assert KEY not in str(failure.value)
