"""Measures the server against the model and the batch decoder, on one run's validation dialogues.

    python benchmarks/serving.py --output_dir=RUN [--export_dir=RUN/export] [--requests=10000]

It starts its own server on 127.0.0.1, sends it a fixed number of requests, and stops it. The two
sides of each comparison take turns, so that a machine's drift falls on both.
"""

import argparse
import asyncio
import contextlib
import io
import itertools
import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from t2t_avsd import runtime

CLIENTS = 16


class Request(NamedTuple):
    query: Any  # For the model.
    message: bytes  # The same for the server, in HTTP.
    expected: str  # The batch decoder's answer.


class Result(NamedTuple):
    seconds: float
    status: int
    is_expected: bool


def post(path: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


@contextlib.asynccontextmanager
async def connection(port: int) -> Any:
    """A bare client. It shares the server's cores, and a library's would cost as much as it."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def send(message: bytes) -> tuple[int, dict[str, Any]]:
        writer.write(message)
        head = await reader.readuntil(b"\r\n\r\n")
        [length] = re.findall(rb"content-length: (\d+)", head)
        return int(head.split()[1]), json.loads(await reader.readexactly(int(length)))

    with contextlib.closing(writer):
        yield send


@contextlib.contextmanager
def server(*flags: str) -> Iterator[tuple[int, psutil.Process]]:
    program = Path(sys.executable).with_name("t2t-avsd-server")
    arguments = [program, *flags, "--port=0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            [port] = re.findall(r":(\d+)/", process.stdout.readline())
            yield int(port), psutil.Process(process.pid)
        finally:
            process.terminate()


async def prepare(port: int, assistant: Any, examples: list, answered: list) -> list[Request]:
    """Uploads each video, and gives every turn with its true history, shuffled."""
    from t2t_avsd.asking.assistant import Query

    requests = []
    async with connection(port) as send:
        for example, (dialogue, beams) in zip(examples, answered, strict=True):
            [frames], file = example.frames.values(), io.BytesIO()
            np.save(file, frames)
            _, video = await send(post("/v1/features", file.getvalue()))
            encoded, history, answers = assistant.encode(example.frames), [], iter(beams)
            for turn in dialogue.turns:
                if turn.is_target:
                    text = {"question": turn.question, "history": history}
                    text["caption"] = dialogue.caption
                    message = post(f"/v1/videos/{video['id']}:ask", json.dumps(text).encode())
                    requests.append(Request(Query(encoded, **text), message, next(answers)[0].text))
                if turn.answer is not None:
                    history = [*history, turn.question, turn.answer]
    random.Random(0).shuffle(requests)
    return requests


async def timed(send: Any, request: Request) -> Result:
    start = time.perf_counter()
    status, reply = await send(request.message)
    return Result(time.perf_counter() - start, status, reply.get("answer") == request.expected)


async def load(port: int, requests: Sequence[Request], count: int) -> tuple[float, list[Result]]:
    """Each client asks again as soon as it has its answer. Gives questions a second."""
    remaining = itertools.islice(itertools.cycle(requests), count)

    async def client() -> list[Result]:
        async with connection(port) as send:
            return [await timed(send, request) for request in remaining]

    start = time.perf_counter()
    results = await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return count / (time.perf_counter() - start), list(itertools.chain(*results))


async def lone(port: int, assistant: Any, requests: Sequence[Request]) -> None:
    model, served = [], []
    async with connection(port) as send:
        for request in requests:
            start = time.perf_counter()
            assistant.answer([request.query])
            model.append(time.perf_counter() - start)
            served.append((await timed(send, request)).seconds)
    print(f"One question at a time, {len(requests)} of them")
    print(f"  the model, in this process: {latency(model)}")
    print(f"  the server, by id:          {latency(served)}")
    print(f"  added:                      {latency(np.subtract(served, model))}")


def latency(seconds: Any) -> str:
    median, p95 = 1000 * np.percentile(seconds, [50, 95])
    return f"median {median:.1f} ms, p95 {p95:.1f} ms"


async def measure(options: argparse.Namespace, port: int, process: psutil.Process) -> None:
    from t2t_avsd.asking.trained import TrainedAssistant
    from t2t_avsd.decoding.hparams import DecodeHParams
    from t2t_avsd.runs.run import Run

    run, assistant = Run.open(options.output_dir), TrainedAssistant.from_export(options.export_dir)
    answerer = run.answerer(DecodeHParams(**assistant.description.decode_hparams))
    streams = [stream.name for stream in assistant.description.streams]
    examples = run.dataset(options.data_dir).read("validation", streams)
    examples = list(itertools.islice(examples, options.dialogues))
    requests = await prepare(port, assistant, examples, list(answerer.answer_all(examples)))
    assistant.answer([requests[0].query])
    await load(port, requests, len(requests))  # Both sides have now seen every turn once.
    await lone(port, assistant, requests[:200])

    decoder_rates, server_rates, results = [], [], []
    memory = [process.memory_info().rss]
    decoder_cpu, server_cpu = 0.0, -sum(process.cpu_times()[:2])
    for _ in range(options.rounds):
        start, start_cpu = time.perf_counter(), time.process_time()
        list(answerer.answer_all(examples))
        decoder_cpu += time.process_time() - start_cpu
        decoder_rates.append(len(requests) / (time.perf_counter() - start))
        rate, more = await load(port, requests, options.requests // options.rounds)
        server_rates.append(rate)
        results += more
        memory.append(process.memory_info().rss)
    server_cpu += sum(process.cpu_times()[:2])

    ratios = np.divide(server_rates, decoder_rates)
    print(f"{CLIENTS} clients, {len(results):,} requests, median of {options.rounds} rounds")
    for label, rates, cpu in (
        ("the batch decoder:", decoder_rates, decoder_cpu / options.rounds / len(requests)),
        ("the server:", server_rates, server_cpu / len(results)),
    ):
        print(f"  {label:18} {np.median(rates):.0f} a second, {1000 * cpu:.1f} ms of CPU each")
    print(f"  ratio:             {np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"  latency:           {latency([result.seconds for result in results])}")
    print(f"  errors:            {sum(result.status != 200 for result in results)}")
    print(f"  other answers:     {sum(not result.is_expected for result in results)}")
    print("  memory in MB, before and after each round:", *(round(size / 1e6) for size in memory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--export_dir", type=Path, help="The run's export/ if unset.")
    parser.add_argument("--data_dir", type=Path, help="Where the dataset is, if it has moved.")
    parser.add_argument("--dialogues", type=int, default=100)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--timeout", type=float, default=1800, help="Seconds for all of it.")
    options = parser.parse_args()
    options.export_dir = options.export_dir or options.output_dir / "export"
    with server(f"--export_dir={options.export_dir}") as (port, process):
        runtime.start_tensorflow(for_answering=True)
        asyncio.run(asyncio.wait_for(measure(options, port, process), options.timeout))


if __name__ == "__main__":
    main()
