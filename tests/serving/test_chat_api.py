"""OpenAI's chat API, through OpenAI's own client."""

import base64
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from t2t_avsd.asking.assistant import Query
from t2t_avsd.asking.remote import ReaderError
from t2t_avsd.asking.writing import Writing
from t2t_avsd.problems import toy
from t2t_avsd.video.encoding import write_video
from tests.serving.helpers import Scripted, until

DOCS = Path(__file__).parents[2] / "docs" / "chat_api.md"
CHAT = "/v1/chat/completions"
STAR = "What colour is the star?"
QUESTIONS = [f"My name is Emma. {STAR}", "What is my name?", "What colour is the square?"]


def data_url(content):
    return f"data:video/mp4;base64,{base64.b64encode(content).decode()}"


def about(url, question=STAR):
    video = {"type": "video_url", "video_url": {"url": url}}
    return [{"role": "user", "content": [video, {"type": "text", "text": question}]}]


def openai_client(client, key="none"):
    return openai.OpenAI(base_url=str(client.base_url.join("v1")), api_key=key, max_retries=0)


def complete(client, messages, **settings):
    with openai_client(client) as theirs:
        reply = theirs.chat.completions.create(model="avsd", messages=messages, **settings)
        return list(reply) if settings.get("stream") else reply


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def sent_and_unread(client, request):
    """A connection whose client has asked, and reads nothing."""
    body = json.dumps(request).encode()
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), 60)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


@pytest.fixture(scope="module")
def url(clip_file):
    return data_url(clip_file.read_bytes())


@pytest.fixture(scope="module")
def pretrained(serve, tiny_assistant):
    with serve(served=tiny_assistant) as client:
        yield client


@pytest.fixture(params=["export", "pretrained"])
def either(request, client, assistant, pretrained, tiny_assistant):
    return (client, assistant) if request.param == "export" else (pretrained, tiny_assistant)


def test_a_conversation_is_the_one_that_python_holds_streamed_or_not(either, clip_file, url):
    client, assistant = either
    with openai_client(client) as theirs:
        assert [model.id for model in theirs.models.list()] == ["avsd"]
    chat, messages = assistant.open(clip_file), []
    for question in QUESTIONS:
        messages += [{"role": "user", "content": question}] if messages else about(url, question)
        expected = chat.ask(question)
        chunks = complete(client, messages, stream=True, stream_options={"include_usage": True})
        whole = complete(client, messages)
        ChatCompletion.model_validate(whole.to_dict())  # The client itself checks nothing.
        *_, ending, counted = (ChatCompletionChunk.model_validate(c.to_dict()) for c in chunks)
        assert text_of(chunks) == whole.choices[0].message.content == expected.text
        for reply in (whole, ending):
            assert reply.choices[0].finish_reason == ("length" if expected.is_cut else "stop")
            assert list(map(tuple, reply.evidence)) == expected.evidence
            assert tuple(reply.frame_times) == expected.frame_times
        for usage in (whole.usage, counted.usage):
            assert (usage.prompt_tokens, usage.completion_tokens) == expected.usage[:2]
        messages.append(whole.choices[0].message.model_dump())


def test_an_answer_has_a_length_stops_and_a_system_message(either, url):
    client, _ = either

    def asked(*opening, **settings):
        whole = complete(client, [*opening, *about(url)], **settings)
        chunks = complete(client, [*opening, *about(url)], stream=True, **settings)
        assert text_of(chunks) == whole.choices[0].message.content
        return text_of(chunks), whole.choices[0].finish_reason, whole.usage

    text, _, usage = asked()
    for name in ("max_tokens", "max_completion_tokens"):
        short, reason, used = asked(**{name: 2})
        assert (reason, used.completion_tokens) == ("length", 2) and len(short) < len(text)
    assert asked(stop=text[3:5])[:2] == (text.partition(text[3:5])[0], "stop")
    for role in ("system", "developer"):
        assert asked({"role": role, "content": "Be brief."})[2].prompt_tokens > usage.prompt_tokens
    assert asked(temperature=0, seed=1, n=1, top_p=1.0, tools=[], user="me", stop=None)[0] == text


def test_a_seed_repeats_a_drawn_answer_and_an_export_draws_none(pretrained, client, url):
    replies = [complete(pretrained, about(url), temperature=2, seed=seed) for seed in (1, 1, 2)]
    first, again, other = (reply.choices[0].message.content for reply in replies)
    assert first == again != other
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError, match="temperature"):
            complete(client, about(url), temperature=0.7, stream=stream)


def test_a_resent_video_is_read_once_and_its_conversation_is_cached(
    pretrained, tiny_assistant, clips, monkeypatch
):
    content = (clips / "b.mp4").read_bytes()
    first = complete(pretrained, about(data_url(content)))
    monkeypatch.setattr(tiny_assistant, "read", None)
    uploaded = pretrained.post("/v1/videos", content=content).json()["id"]
    later = [first.choices[0].message, {"role": "user", "content": "Why?"}]
    for name in (data_url(content), uploaded):
        cached = complete(pretrained, about(name) + later).usage.prompt_tokens_details.cached_tokens
        assert cached >= first.usage.prompt_tokens
    assert first.usage.prompt_tokens_details.cached_tokens < first.usage.prompt_tokens / 2


def test_videos_and_conversations_share_the_cache(serve):
    model = Scripted()
    with serve(served=model, cache_bytes=50_000) as client:
        for number in (1, 2, 1, 3, 1, 2):
            complete(client, about(data_url(b"video %d" % number)))
    assert model.cache_bytes == 25_000
    assert model.was_read == [b"video 1", b"video 2", b"video 3", b"video 2"]


def test_the_example_in_the_docs_runs(client, clip_file, monkeypatch, capsys):
    [code] = re.findall(r"^```python\n(.*?)^```", DOCS.read_text(), re.M | re.S)
    monkeypatch.chdir(clip_file.parent)
    code, count = re.subn("http://localhost:8501/", str(client.base_url), code)
    assert count == 1
    exec(code, {})
    assert re.fullmatch(r"It is white\. \[\[.*\]\]\nIt is purple\.", capsys.readouterr().out)


def test_eight_clients_get_their_own_answers(either, tmp_path):
    client, assistant = either
    paths = [tmp_path / f"{number}.mp4" for number in range(8)]
    for number, path in enumerate(paths):
        write_video(toy.clip(f"toy_test_001{number}").pictures(48, 4), path, 4)
    question, long = "What colours are the star and the cross?", Writing(max_tokens=24)
    queries = [Query(assistant.read(path), question, writing=long) for path in paths]
    answers = assistant.answer(queries)
    expected = [(answer.text, tuple(answer.evidence)) for answer in answers]
    assert len(set(expected)) == 8

    def ask(path):
        messages = about(data_url(path.read_bytes()), question)
        chunks = complete(client, messages, stream=True, max_tokens=24)
        return text_of(chunks), tuple(map(tuple, chunks[-1].evidence))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, paths)) == expected


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("video, question", [(b"endless", "Why?"), (b"short", "endless")])
def test_long_work_blocks_nobody_and_stops_when_its_client_leaves(serve, video, question, stream):
    model = Scripted()
    with serve(served=model) as client:
        request = {"messages": about(data_url(video), question), "stream": stream}
        with sent_and_unread(client, request):
            until(lambda: model.at_work)
            assert text_of(complete(client, about(data_url(b"other"), "a b"), stream=True)) == "ab"
            assert model.at_work
        until(lambda: not model.at_work)


def test_work_goes_on_for_a_client_that_shares_it(serve):
    model, clip = Scripted(), b"endless"
    with serve(served=model) as client:
        with sent_and_unread(client, {"messages": about(data_url(clip))}):
            until(lambda: model.at_work)
            video = client.post("/v1/videos?wait=false", content=clip).json()["id"]
        complete(client, about(data_url(b"other")))  # By now the server has seen the first leave.
        model.go.set()
        assert complete(client, about(video, "a b")).choices[0].message.content == "ab"
        assert model.was_read.count(clip) == 1


def test_a_full_queue_refuses_until_a_client_leaves(serve):
    model, messages = Scripted(), about(data_url(b"short"))
    with serve(served=model, waiting_questions=1) as client:
        with sent_and_unread(client, {"messages": about(data_url(b"short"), "endless")}):
            until(lambda: model.at_work)
            refused = client.post(CHAT, json={"messages": messages, "stream": True})
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        until(lambda: client.post(CHAT, json={"messages": messages}).status_code == 200)


def test_a_readers_failure_is_a_502_or_an_event(serve):
    model = Scripted(ReaderError("The reader broke off."))
    with serve(served=model) as client:
        for stream in (False, True):
            with pytest.raises(openai.APIStatusError, match="broke off") as failure:
                complete(client, about(data_url(b"short"), "fail"), stream=stream)
            assert failure.value.status_code == 502
        with pytest.raises(openai.APIError, match=r"^The reader broke off"):
            complete(client, about(data_url(b"short"), "a b fail"), stream=True)


def test_no_url_is_fetched_and_no_path_is_opened(client, clip_file):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/clip.mp4"
        for name in (address, f"{address};base64,AAAA", str(clip_file), clip_file.as_uri()):
            with pytest.raises(openai.BadRequestError, match="fetches no URL and opens no path"):
                complete(client, about(name))
        with pytest.raises(BlockingIOError):
            listener.accept()


GOOD = about(data_url(b"never read"))
SAID = {"role": "assistant", "content": "So."}
PICTURE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}


@pytest.mark.parametrize(
    "fields, status, param, message",
    [
        ({"model": "gpt"}, 404, "model", "'avsd'"),
        ({"n": 2}, 400, "n", "only as 1"),
        ({"top_p": 0.9}, 400, "top_p", "only as 1"),
        ({"logprobs": True}, 400, "logprobs", "only as False"),
        ({"tools": [{"type": "function"}]}, 400, "tools", "Leave it out"),
        ({"response_format": {"type": "json_object"}}, 400, "response_format", "text"),
        ({"top_k": 5}, 400, "top_k", "in no form"),
        ({"max_tokens": 0}, 400, "max_tokens", "greater than"),
        ({"temperature": 3}, 400, "temperature", "less than"),
        ({"stop": list("abcde")}, 400, "stop", "at most 4"),
        ({"messages": []}, 400, "messages", "user is first and last"),
        ({"messages": [*GOOD, SAID]}, 400, "messages", "user is first and last"),
        ({"messages": [*GOOD, {**SAID, "role": "system"}, *GOOD]}, 400, "messages", "take turns"),
        ({"messages": [{**SAID, "role": "user"}]}, 400, "messages", "must have a video_url"),
        ({"messages": [*GOOD, SAID, *about("data:;base64,")]}, 400, "messages", "one video"),
        ({"messages": [PICTURE]}, 400, "messages.0.content.0", "'text', 'video_url'"),
        ({"messages": about("data:video/mp4;base64,a-b")}, 400, "messages", "not valid base64"),
        ({"messages": about("x" * 22)}, 404, None, "No video has this id"),
        ({"messages": GOOD}, 400, None, "not a video"),
        ({"messages": about(data_url(b""), " ")}, 400, None, "question is empty"),
        ({"messages": about(data_url(b""), "a" * 100_001)}, 413, None, "100,000 bytes"),
        ({"metadata": [[]] * 60_000}, 413, None, "100,000 bytes"),
    ],
)
def test_a_bad_request_is_told_why_in_openais_shape(client, fields, status, param, message):
    response = client.post(CHAT, json={"messages": GOOD} | fields)
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (status, param)
    assert message in error["message"] and error["type"] == "invalid_request_error"


def test_a_body_and_its_video_are_bounded(serve):
    with serve(
        served=Scripted(), chat_bytes=1000, chat_bytes_at_once=500, upload_bytes=5
    ) as client:
        assert client.post(CHAT, content=b"x" * 1001).status_code == 413
        assert client.post(CHAT, content=b"x" * 501).status_code == 503
        assert client.post(CHAT, content=b"\xff{").status_code == 400
        assert client.post(CHAT, json={"messages": about(data_url(b"123456"))}).status_code == 413


def test_the_guards_cover_both_routes_and_speak_openais_shape(serve, client, url):
    for method, path in (("POST", CHAT), ("GET", "/v1/models")):
        for headers in ({"Host": "rebound.example"}, {"Origin": "https://other.example"}):
            response = client.request(method, path, headers=headers, json={"messages": about(url)})
            assert response.status_code == 403 and response.json()["error"]["message"]
    assert isinstance(client.get("/v1/models/other").json()["error"], str)
    token = "sixteen-letters-or-more"
    with serve(served=Scripted(), token=token) as guarded:
        with openai_client(guarded, token) as theirs:
            assert theirs.chat.completions.create(model="avsd", messages=about(url)).choices
        with pytest.raises(openai.AuthenticationError) as failure:
            complete(guarded, about(url))
        assert failure.value.code == "invalid_api_key"
