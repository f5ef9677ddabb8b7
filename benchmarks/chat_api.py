"""Holds one conversation through OpenAI's client and through t2t-avsd-ask, and compares them.

    python benchmarks/chat_api.py CLIP [MODEL FLAG...]

The client streams, and sends the whole clip with every question. The two sides take turns, so that
a machine's drift falls on both. Only the server warms up, so the first turns favour it.
"""

import argparse
import base64
import json
import subprocess
import sys
import time
from pathlib import Path

import openai
from serving import server

QUESTIONS = [
    "Describe this video in one sentence.",
    "What animal is that?",
    "What colour is it?",
    "Is it indoors or outdoors?",
    "What is the weather like?",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    options, flags = parser.parse_known_args()
    url = f"data:video/mp4;base64,{base64.b64encode(options.clip.read_bytes()).decode()}"
    messages = [{"role": "user", "content": [{"type": "video_url", "video_url": {"url": url}}]}]
    command = [Path(sys.executable).with_name("t2t-avsd-ask"), "--json", *flags, options.clip]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as ask, server(*flags) as (port, _):
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
        print("Seconds in t2t-avsd-ask, seconds through the server, their ratio, and the turn")
        same = 0
        for question in QUESTIONS:
            start = time.perf_counter()
            print(question, file=ask.stdin, flush=True)
            expected = json.loads(ask.stdout.readline())["answer"]
            middle = time.perf_counter()
            messages.append({"role": "user", "content": question})
            chunks = client.chat.completions.create(model="avsd", messages=messages, stream=True)
            text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
            asked, served = middle - start, time.perf_counter() - middle
            messages.append({"role": "assistant", "content": text})
            same += text == expected
            print(f"{asked:6.2f} {served:6.2f} {served / asked:5.2f}  {question} {text}")
    print(f"The same answers: {same} of {len(QUESTIONS)}")


if __name__ == "__main__":
    main()
