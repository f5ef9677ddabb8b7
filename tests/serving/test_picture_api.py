import base64
import io

import numpy as np
import pytest
from PIL import Image

from t2t_avsd.problems import toy
from t2t_avsd.problems.toy.clips import COLOURS
from t2t_avsd.video.decoding import open_clip

CLIP = toy.clip("toy_test_0000")
MIDDLES = [sum(segment.span) / 2 for segment in CLIP.segments]


@pytest.fixture(scope="module")
def video(client, clip_file):
    reply = client.post("/v1/videos?keep=true", content=clip_file.read_bytes())
    return f"/v1/videos/{reply.json()['id']}"


def colour_of(picture):
    pixels = np.asarray(picture, float).reshape(-1, 3)
    shape = np.median(pixels[pixels.max(1) > 150], 0)
    return min(COLOURS, key=lambda name: np.abs(shape - COLOURS[name]).sum())


def test_frames_and_a_preview_show_each_time_as_the_clip_does(client, video, clip_file, tmp_path):
    expected = [segment.colour for segment in CLIP.segments]
    urls = client.get(f"{video}/frames", params={"time": MIDDLES}).json()
    files = [io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls]
    assert [colour_of(Image.open(file)) for file in files] == expected
    (tmp_path / "preview").write_bytes(client.get(f"{video}/preview").content)
    with open_clip(tmp_path / "preview") as preview:
        assert preview.seconds == pytest.approx(CLIP.seconds, abs=0.1)
        assert list(map(colour_of, preview.pictures_at(MIDDLES, (64, 64)))) == expected
    assert client.get(f"{video}/clip").content == clip_file.read_bytes()


@pytest.mark.parametrize("times", [[], [-1], ["nan"], ["soon"], [0] * 65])
def test_bad_times_are_refused(client, video, times):
    assert client.get(f"{video}/frames", params={"time": times}).status_code == 400


@pytest.mark.parametrize("route", ["clip", "frames?time=0", "preview"])
def test_only_a_kept_clip_is_shown_and_only_to_its_own_site(client, video, clip_file, route):
    unkept = client.post("/v1/videos", content=clip_file.read_bytes()).json()["id"]
    assert "keep=true" in client.get(f"/v1/videos/{unkept}/{route}").json()["error"]
    for headers in ({"Host": "rebound.example"}, {"Sec-Fetch-Site": "cross-site"}):
        assert client.get(f"{video}/{route}", headers=headers).status_code == 403
