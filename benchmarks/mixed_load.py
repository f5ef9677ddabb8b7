"""Sends the server every kind of request from eight clients, and counts replies and memory.

    python benchmarks/mixed_load.py [--requests=500] [MODEL FLAG...]

Each client has a drawn clip of its own, and each answer must equal the one that it got alone. Other
clips are new each time, so a small --cache_mb shows that eviction keeps memory level.
"""

import argparse
import base64
import math
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
from serving import server

from t2t_avsd.problems import toy
from t2t_avsd.video.encoding import write_video

CLIENTS, ROUNDS = 8, 10
CHAT = "/v1/chat/completions"
QUESTION = "What colours are the star and the cross?"


def asking(video: bytes | str, **settings: Any) -> dict[str, Any]:
    if isinstance(video, bytes):
        video = f"data:video/mp4;base64,{base64.b64encode(video).decode()}"
    parts = [{"type": "video_url", "video_url": {"url": video}}, {"type": "text", "text": QUESTION}]
    return {"messages": [{"role": "user", "content": parts}], "max_tokens": 24, **settings}


class Client:
    def __init__(self, port: int, number: int) -> None:
        self._random = random.Random(number)
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "clip.mp4")
            write_video(toy.clip(f"toy_test_001{number}").pictures(256, 4), path, 4)
            self._clip = path.read_bytes()
        self.alone = self._said(self._http.post(CHAT, json=asking(self._clip)))
        self.counts: Counter[str] = Counter()
        self._http.event_hooks["response"] = [lambda r: self.counts.update([f"{r.status_code}"])]

    def send(self, requests: int) -> None:
        kinds = [self._resent, self._streamed, self._abandoned, self._by_id, self._bad]
        goal = self._sent() + requests
        while self._sent() < goal:
            self._random.choice(kinds)()

    def _sent(self) -> int:
        return sum(count for name, count in self.counts.items() if name.isdecimal())

    def _said(self, response: httpx.Response) -> tuple[str, str]:
        reply = response.json()
        return reply["choices"][0]["message"]["content"], str(reply["evidence"])

    def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            is_own = self._said(response) == self.alone
            self.counts["answers as alone" if is_own else "other answers"] += 1

    def _unknown_clip(self) -> bytes:
        """The same pictures, and a box that players pass over."""
        return self._clip + b"\0\0\0\x10free" + self._random.randbytes(8)

    def _resent(self) -> None:
        clip = self._random.choice([self._clip, self._unknown_clip()])
        self._check(self._http.post(CHAT, json=asking(clip)))

    def _streamed(self) -> None:
        response = self._http.post(CHAT, json=asking(self._clip, stream=True, attention=True))
        self.counts["broken streams"] += not response.text.endswith("[DONE]\n\n")

    def _abandoned(self) -> None:
        with self._http.stream("POST", CHAT, json=asking(self._clip, stream=True, max_tokens=400)):
            pass

    def _by_id(self) -> None:
        form = {"file": ("clip.mp4", self._unknown_clip())}
        video = self._http.post("/v1/videos?keep=true", files=form).json()["id"]
        self._check(self._http.post(CHAT, json=asking(video)))
        self._http.post(f"/v1/videos/{video}:ask", json={"question": QUESTION})
        shown = self._random.choice(["frames?time=1&time=3", "clip", "preview"])
        self._http.get(f"/v1/videos/{video}/{shown}")
        if self._random.random() < 0.5:
            self._http.delete(f"/v1/videos/{video}")

    def _bad(self) -> None:
        half = self._clip[: len(self._clip) // 2]
        bodies = [asking(half), asking("x" * 22), asking(self._clip, n=2), {"messages": 3}]
        self._http.post(CHAT, json=self._random.choice(bodies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500)
    options, flags = parser.parse_known_args()
    share = math.ceil(options.requests / CLIENTS / ROUNDS)
    with server(*flags) as (port, process), ThreadPoolExecutor(CLIENTS) as pool:
        clients = [Client(port, number) for number in range(CLIENTS)]
        memory = [process.memory_info().rss]
        for _ in range(ROUNDS):
            list(pool.map(lambda client: client.send(share), clients))
            memory.append(process.memory_info().rss)
    print(f"{CLIENTS} clients, with {len({client.alone for client in clients})} different answers")
    counts = sum((client.counts for client in clients), Counter())
    for name in sorted({*counts, "500", "other answers", "broken streams"}):
        print(f"  {name}: {counts[name]}")
    print("  memory in MB, before and after each round:", *(round(size / 1e6) for size in memory))


if __name__ == "__main__":
    main()
