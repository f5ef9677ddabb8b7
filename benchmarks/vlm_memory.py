"""The time and peak memory of answers about a long video, by the command and by the server.

python benchmarks/vlm_memory.py VIDEO [QUESTION...]
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx

BIN = Path(sys.executable).parent
QUESTIONS = ["What happens in the video?", "Is there a refrigerator?", "What colour is it?"]


def report(name: str, process: subprocess.Popen, started: float) -> None:
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The {name} failed.")
    seconds, peak = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6  # Linux counts KiB.
    print(f"The {name}: {seconds:.0f} s, and a peak of {peak:,.0f} MB.", flush=True)


def by_command(video: Path, questions: list[str]) -> None:
    started = time.perf_counter()
    report("command", subprocess.Popen([BIN / "t2t-avsd-ask", video, *questions]), started)


def by_server(video: Path, questions: list[str]) -> None:
    started = time.perf_counter()
    server = subprocess.Popen([BIN / "t2t-avsd-server", "--port=0"], stdout=subprocess.PIPE)
    try:
        [address] = re.findall(r"http://\S+/", server.stdout.readline().decode())
        with httpx.Client(base_url=address, timeout=None, trust_env=False) as client:
            with video.open("rb") as file:
                uploaded = client.post("/v1/videos", content=file).raise_for_status().json()
            history: list[str] = []
            for question in questions:
                asked = {"question": question, "history": history, "attention": True}
                reply = client.post(f"/v1/videos/{uploaded['id']}:ask", json=asked)
                history += [question, reply.raise_for_status().json()["answer"]]
                print(history[-1])
    finally:
        server.terminate()
    report("server", server, started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    args = parser.parse_args()
    by_command(args.video, args.questions)
    by_server(args.video, args.questions)


if __name__ == "__main__":
    main()
