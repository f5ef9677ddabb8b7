"""Runs docs/your_own_videos.md as it is written."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx

PAGE = Path(__file__).parents[2] / "docs" / "your_own_videos.md"


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.M | re.S))


def test_two_folders_of_clips_become_a_served_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), os.pathsep)
    exec(blocks("python"), {})
    *steps, serve = blocks("sh").splitlines()
    built = subprocess.run(["bash", "-euc", "\n".join(steps)], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert re.search(r"Warm start from \S+/first/\S+: (\d+) of \1 ", built.stdout + built.stderr)

    # The browser is a program that writes down the address it is given.
    os.mkfifo("opened")
    monkeypatch.setenv("BROWSER", "sh -c 'echo $0 > opened' %s")
    arguments = [*shlex.split(serve), "--port=0", "--open_browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, **pipes) as server:
        try:
            [address] = re.findall(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())
            assert Path("opened").read_text().strip() == address
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                assert client.get("/v1/samples").json() == []
                clip = Path("second/videos/second_validation_0.mp4").read_bytes()
                video = client.post("/v1/videos", content=clip).json()["id"]
                question = {"question": "What colour is the star?"}
                reply = client.post(f"/v1/videos/{video}:ask", json=question).json()
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.stderr.read(), server.wait()) == ("", 0)
    assert re.fullmatch(r"It is (red|green|blue|yellow|purple|white)\.", reply["text"])
