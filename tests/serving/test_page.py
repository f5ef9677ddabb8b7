import os
import re
import shutil

import av
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from t2t_avsd.errors import UserError
from t2t_avsd.problems import toy
from t2t_avsd.text.tokenizer import tokenize
from tests.serving.helpers import Scripted, until

MARKUP = "<img src=x onerror=alert(1)> star"
STAR = next(part for part in toy.clip("toy_test_0000").segments if part.shape == "star")
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
# The brightest value in the picture that a video or an image shows, once it has one.
BRIGHTEST = """async picture => {
    while (picture.seeking || picture.readyState < 2) await new Promise(requestAnimationFrame);
    await picture.decode?.();
    const canvas = new OffscreenCanvas(32, 32).getContext("2d");
    canvas.drawImage(picture, 0, 0, 32, 32);
    return Math.max(...canvas.getImageData(0, 0, 32, 32).data.filter((_, n) => n % 4 < 3));
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No Chromium is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error, break no policy and call no other site."""
    faults, contexts = [], []

    def visit(client, path="", before=lambda page: None, **options):
        address = str(client.base_url)
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda sent: address in sent.url or faults.append(sent))
        before(page)
        page.goto(address + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "video/mp4", "buffer": content})


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def send(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")


def ask(page, question):
    answers = page.locator("button.answer")
    count = answers.count()
    send(page, question)
    expect(answers).to_have_count(count + 1)
    return answers.nth(count)


def shows_a_shape(picture):
    return picture.evaluate(BRIGHTEST) > 150


def saved_video(page):
    return "/v1/videos/" + page.evaluate("JSON.parse(sessionStorage.clip).video.id")


def played(page):
    return page.locator("video").evaluate("video => video.currentTime")


def test_a_conversation_from_upload_to_heat_strip(visit, client, clip_file):
    page = visit(client)
    choose(page, f"{MARKUP}.mp4", clip_file.read_bytes())
    first = ask(page, "My name is Emma. What colour is the star?")
    expect(first).to_have_text(f"It is {STAR.colour}.")
    expect(ask(page, "What is my name?")).to_have_text("Your name is emma.")
    expect(page.locator(".word")).to_have_text(["what", "is", "my", "name", "?", "(end)"])

    page.locator(".answer").first.click()
    strip = page.get_by_role("slider", name="star")
    box, seconds = strip.bounding_box(), toy.clip("toy_test_0000").seconds
    strip.click(position={"x": 0.75 * box["width"], "y": 5})
    assert played(page) == pytest.approx(0.75 * seconds, abs=0.05)
    page.keyboard.press("ArrowLeft")
    assert played(page) == pytest.approx(0.75 * seconds - 0.25, abs=0.05)
    page.keyboard.press("Enter")
    shades = strip.locator("i").evaluate_all("cells => cells.map(cell => +cell.style.opacity)")
    assert played(page) == pytest.approx((shades.index(max(shades)) + 0.5) / 4, abs=0.01)

    span = page.get_by_role("group", name="Evidence").get_by_role("button").first
    start, end = map(float, re.findall(r"[\d.]+", span.inner_text()))
    span.click()
    expect(page.locator("video")).to_have_js_property("paused", False)
    expect(page.locator("video")).to_have_js_property("paused", True)
    assert start < played(page) < end and shows_a_shape(page.locator("video"))

    ask(page, MARKUP)
    expect(page.locator(".question").last).to_have_text(MARKUP)
    expect(page.locator(".note").last).to_contain_text("does not know these words: img, src")
    expect(page.locator(".note").last).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(page.locator("#name")).to_have_text(f"{MARKUP}.mp4")
    expect(page.locator("main img:not(.frame img)")).to_have_count(0)

    for question, message in ("why " * 600, "over 500 words"), (" ", "Type a question first"):
        send(page, question)
        expect(page.locator("#chat-error")).to_contain_text(message)
    expect(page.locator(".question")).to_have_count(3)


def test_a_sample_on_a_phone_behind_a_token_outlives_its_eviction(visit, serve):
    with serve(token="sixteen-letters-or-more") as client:
        page = visit(client, **PHONE)
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.get_by_placeholder("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That is not the token.")).to_be_visible()
        page.get_by_placeholder("Token").fill("sixteen-letters-or-more")
        page.keyboard.press("Enter")

        page.get_by_role("button", name="Shapes 1").tap()
        suggestion = page.locator("#suggestions button").first
        expect(suggestion).to_be_visible()
        video = saved_video(page)
        headers = {"Authorization": "Bearer sixteen-letters-or-more"}
        assert client.delete(video, headers=headers).status_code == 204
        suggestion.tap()
        truth = toy.dialogue("toy_test_0000").turns[0].answer
        expect(page.locator("button.answer")).to_have_text(truth.capitalize().replace(" .", "."))
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert not any("sixteen" in url for url in addresses)

        expect(page.get_by_text("It knows only drawn shapes")).to_be_visible()
        page.set_viewport_size({"width": 360, "height": 400})
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        strip = page.get_by_role("slider").last
        strip.scroll_into_view_if_needed()
        expect(page.locator("video")).not_to_be_in_viewport(ratio=0.5)
        strip.tap()
        expect(page.locator("video")).to_be_in_viewport(ratio=0.99)


def test_a_sample_opens_on_a_shape_and_offers_each_follow_up_in_its_turn(visit, client):
    page = visit(client)
    expect(page.get_by_text("It knows only drawn shapes")).to_be_visible()
    expect(page.locator("#drop")).to_contain_text("Pick a sample")
    button(page, "Shapes 1").click()
    offers, said = page.locator("#suggestions button"), []
    expect(offers.first).to_be_visible()
    until(lambda: shows_a_shape(page.locator("video")))
    truths = {turn.question: turn.answer for turn in toy.dialogue("toy_test_0000").turns}
    for _ in truths:
        for offer in offers.all_inner_texts():
            assert not offer.endswith("name?") or "My name is" in said[-1]
            assert not re.search(r"live( in)?\?$", offer) or "I live in" in said[-1]
        said.append(offers.first.inner_text())
        offers.first.click()
        expect(page.locator("button.answer")).to_have_count(len(said))
    assert {" ".join(tokenize(question)) for question in said} == set(truths)

    button(page, "Shapes 1").click()
    expect(page.locator("#progress")).to_be_hidden()
    expect(page.locator(".question")).to_have_text(said)
    page.reload()
    expect(page.locator("video")).to_be_visible()
    expect(page.locator(".question")).to_have_text(said)
    button(page, "Shapes 2").click()
    expect(page.locator(".question")).to_have_count(0)


def test_a_conversation_outlives_a_refused_file_a_reload_and_an_eviction(visit, client, clip_file):
    page = visit(client)
    page.set_input_files("#file", clip_file)
    ask(page, "My name is Emma. What colour is the star?")
    choose(page, f"{MARKUP}.txt", b"Not a video.")
    expect(page.locator("#clip-error")).to_contain_text(f"{MARKUP}.txt: The file is not a video")
    expect(page.locator("#name")).to_have_text("clip.mp4")

    page.reload()
    expect(page.locator("video")).to_be_visible()
    page.locator(".frame").first.click()
    assert STAR.span[0] < played(page) < STAR.span[1] and shows_a_shape(page.locator("video"))

    client.delete(saved_video(page))
    page.reload()
    send(page, "What is my name?")
    expect(page.locator("#chat-error")).to_contain_text("no longer has clip.mp4. Choose it again")
    page.set_input_files("#file", clip_file)
    expect(page.locator("#progress")).to_be_hidden()
    expect(ask(page, "What is my name?")).to_have_text("Your name is emma.")


def test_an_answer_is_shown_as_it_comes_and_can_be_stopped(visit, serve, clip_file):
    model = Scripted(UserError("It went wrong."))
    with serve(served=model) as client:
        page = visit(client)
        page.set_input_files("#file", clip_file)
        send(page, "one two endless")
        expect(page.locator(".answer")).to_have_text("onetwo")
        until(lambda: model.at_work)
        button(page, "Stop").click()
        expect(page.locator(".note")).to_have_text("You stopped this answer.")
        until(lambda: not model.at_work)
        send(page, "three fail")
        expect(page.locator("#chat-error")).to_have_text("It went wrong.")
        ask(page, "four")
        expect(page.locator(".answer")).to_have_text(["onetwo", "four"])


def test_a_pretrained_models_frames_seek_the_player(visit, serve, tiny_assistant, clips):
    times = (
        tiny_assistant.open(clips / "long.mp4")
        .ask("Describe this video in one sentence.")
        .frame_times
    )
    with serve(served=tiny_assistant) as client:
        page = visit(client, **PHONE)
        expect(page.get_by_text("cannot hear")).to_be_visible()
        page.set_input_files("#file", clips / "long.mp4")
        button(page, "Describe this video in one sentence.").tap()
        frames = page.get_by_role("group", name="Frames").locator("button:has(img)")
        expect(frames).to_have_count(len(times))
        shapes = []
        for frame, time in zip(frames.all(), times, strict=True):
            frame.tap()
            assert played(page) == pytest.approx(time, abs=0.01)
            shapes.append(shows_a_shape(frame.locator("img")))
            assert shapes[-1] == shows_a_shape(page.locator("video"))
        assert any(shapes) and page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_clip_that_the_browser_cannot_play_gets_a_preview(visit, client, tmp_path):
    page = visit(client)
    for name, codec, pixels in [
        ("hevc.mp4", "libx265", "yuv420p"),
        ("prores.mov", "prores", "yuv422p10le"),
        ("part2.mp4", "mpeg4", "yuv420p"),
        ("old.avi", "mpeg4", "yuv420p"),
        ("moving.gif", "gif", "rgb8"),
    ]:
        with av.open(tmp_path / name, "w") as file:
            track = file.add_stream(codec, 4, width=64, height=64, pix_fmt=pixels)
            if not name.endswith((".avi", ".gif")):  # A browser plays the sound, with no error.
                sound = file.add_stream("aac", 8000, layout="mono")
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f"), "fltp", "mono")
                silence.sample_rate = 8000
            for _ in range(4):
                white = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 240, np.uint8), "rgb24")
                file.mux(track.encode(white))
            file.mux(track.encode())
            if file.streams.audio:
                file.mux(sound.encode(silence) + sound.encode())
        page.set_input_files("#file", tmp_path / name)
        expect(page.locator("#name")).to_have_text(name)
        expect(page.get_by_text("this is a silent preview")).to_be_visible()
        until(lambda: shows_a_shape(page.locator("video")))  # The note comes before the picture.


def test_a_renamed_file_and_a_folder_are_named_as_such(visit, client, clip_file, tmp_path):
    page, clip = visit(client), tmp_path / "mine.mp4"
    shutil.copy(clip_file, clip)
    page.set_input_files("#file", clip)
    ask(page, "What colour is the star?")
    client.delete(saved_video(page))
    clip.rename(tmp_path / "renamed.mp4")
    send(page, "What colour is the square?")
    expect(page.locator("#chat-error")).to_contain_text("moved, renamed or changed")

    browser_itself = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": 200, "y": 200, "data": dragged}
        browser_itself.send("Input.dispatchDragEvent", event)
    expect(page.locator("#clip-error")).to_contain_text(f"{tmp_path.name} is a folder")


@pytest.mark.parametrize("by_button", [True, False])
def test_one_failed_call_for_info_is_not_for_good(visit, client, clip_file, by_button):
    page = visit(client, before=lambda page: page.route("**/info", lambda r: r.abort(), times=1))
    expect(page.get_by_text("The server cannot be reached.")).to_be_visible()
    if by_button:
        button(page, "Try again").click()
    else:
        page.set_input_files("#file", clip_file)
    expect(button(page, "Shapes 1")).to_be_visible()
    expect(page.get_by_text("The server cannot be reached.")).to_be_hidden()


def test_there_is_a_way_out_of_each_wait_for_a_frozen_server(visit, client, clip_file):
    def freeze(page):
        page.route("**/v1/**", lambda route: None)

    page = visit(client, before=lambda page: (page.clock.install(), freeze(page)))
    page.clock.fast_forward(20_000)
    expect(page.get_by_text("The server is not answering.")).to_be_visible()
    page.unroute_all()
    page.set_input_files("#file", clip_file)
    ask(page, "My name is Emma. What colour is the star?")

    freeze(page)
    send(page, "What is my name?")
    button(page, "Stop").click()
    expect(page.get_by_label("Question", exact=True)).to_have_value("What is my name?")
    button(page, "Shapes 2").click()
    button(page, "Cancel").click()
    expect(page.locator("#progress")).to_be_hidden()
    page.unroute_all()
    expect(ask(page, "What is my name?")).to_have_text("Your name is emma.")


def test_the_openapi_page_calls_the_server(visit, client):
    page = visit(client, "docs")
    expect(page.get_by_text("/v1/videos/{video_id}:ask")).to_be_visible()
    page.get_by_text("/v1/models/{model}:predict", exact=True).click()
    button(page, "Try it out").click()
    button(page, "Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"predictions"')
    page.get_by_text("/v1/chat/completions", exact=True).click()
    expect(page.get_by_text("An id from POST /v1/videos")).to_be_visible()
    expect(page.locator(".errors-wrapper")).to_have_count(0)
