import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from t2t_avsd.problems import toy

MARKUP = "<img src=x onerror=alert(1)> star"
STAR = next(part for part in toy.clip("toy_test_0000").segments if part.shape == "star")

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

    def visit(client, path="", **options):
        address = str(client.base_url)
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda sent: address in sent.url or faults.append(sent))
        page.goto(address + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "video/mp4", "buffer": content})


def ask(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".question + button.answer:last-child")).to_be_visible()
    return page.locator(".answer").last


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
    _, end = map(float, re.findall(r"[\d.]+", span.inner_text()))
    span.click()
    expect(page.locator("video")).to_have_js_property("paused", False)
    expect(page.locator("video")).to_have_js_property("paused", True)
    assert end - 0.06 < played(page) < seconds

    ask(page, MARKUP)
    expect(page.locator(".question").last).to_have_text(MARKUP)
    expect(page.locator(".note").last).to_contain_text("does not know these words: img, src")
    expect(page.locator("#name")).to_have_text(f"{MARKUP}.mp4")
    expect(page.locator("main img")).to_have_count(0)

    page.get_by_label("Question", exact=True).fill("why " * 600)
    page.keyboard.press("Enter")
    expect(page.locator("#chat-error")).to_contain_text("over 500 words")
    expect(page.locator(".question")).to_have_count(3)

    choose(page, f"{MARKUP}.txt", b"Not a video.")
    expect(page.locator("#clip-error")).to_contain_text(f"{MARKUP}.txt: The file is not a video")
    expect(page.get_by_label("Question", exact=True)).to_be_disabled()


def test_a_sample_on_a_phone_behind_a_token_outlives_its_eviction(visit, serve):
    with serve(token="sixteen-letters-or-more") as client:
        page = visit(client, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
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
        [video] = {url for url in addresses if re.search("/v1/videos/.", url)}
        headers = {"Authorization": "Bearer sixteen-letters-or-more"}
        assert client.delete(video, headers=headers).status_code == 204
        suggestion.tap()
        truth = toy.dialogue("toy_test_0000").turns[0].answer
        expect(page.locator("button.answer")).to_have_text(truth.capitalize().replace(" .", "."))
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert not any("sixteen" in url for url in addresses)


def test_the_openapi_page_calls_the_server(visit, client):
    page = visit(client, "docs")
    expect(page.get_by_text("/v1/videos/{video_id}:ask")).to_be_visible()
    page.get_by_text("/health", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
