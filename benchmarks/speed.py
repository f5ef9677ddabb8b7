"""Times our commands and the yardstick in turn, on the same dialogues, and prints the ratios.

    python benchmarks/speed.py valid_set.json --yardstick_python=.venv-yardstick/bin/python

Both train on 80 turns a step, and decode at beam 3 for 16 steps, 80 turns at a time.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workloads import BATCH_TURNS, STREAM, WORKLOADS, Workload, write

LANGUAGE_MODEL = "question_guided_lm"  # Its peer is Hugging Face's GPT-2.
DECODE_HPARAMS = f"min_length=16,max_length=16,batch_size={BATCH_TURNS},precision={{}}"
YARDSTICK_ALLOCATOR = dict.fromkeys(
    ["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], "4000000000"
)
# Each row's label, our figure, the yardstick's, and whether less is better.
ROWS = [
    ("Training, turns/s", "train_turns_per_s", "train_turns_per_s", False),
    ("Decoding, turns/s", "decode_turns_per_s", "decode_turns_per_s", False),
    ("One answer, new video, ms", "one_answer_ms", "one_answer_ms", True),
    ("One answer, open video, ms", "next_answer_ms", "one_answer_ms", True),
    ("Export, new video, ms", "export_one_answer_ms", "one_answer_ms", True),
    ("Export, open video, ms", "export_next_answer_ms", "one_answer_ms", True),
]

Figures = dict[str, float]


def command(name: str, **flags: object) -> list[str]:
    program = Path(sys.executable).with_name(f"t2t-avsd-{name}")
    return [str(program), *(f"--{flag}={value}" for flag, value in flags.items())]


def output_of(arguments: list[object], environment: dict[str, str] | None = None) -> str:
    environment = os.environ | (environment or {})
    result = subprocess.run(list(map(str, arguments)), capture_output=True, env=environment)
    if result.returncode:
        sys.exit(result.stderr.decode())
    return result.stdout.decode()


def in_new_process(module: str, function: str, *arguments: object) -> str:
    """What a function of one of these scripts prints."""
    here = str(Path(__file__).parent)
    program = f"import sys; sys.path.append({here!r}); import {module}; "
    return output_of([sys.executable, "-c", f"{program}{module}.{function}{arguments}"])


def seconds_of(arguments: list[str]) -> float:
    started = time.perf_counter()
    output_of(arguments)
    return time.perf_counter() - started


def yardstick(
    python: Path, folder: Path, workload: Workload, precision: str, seconds: int
) -> Figures:
    here = Path(__file__).parent
    if workload.model == LANGUAGE_MODEL:
        arguments = [python, here / "gpt2_yardstick.py", folder / "train.json"]
    else:
        arguments = [python, here / "yardstick.py", folder / "train.json", folder / STREAM]
        arguments += [f"--limit={workload.dialogues}", f"--vocab={workload.words}"]
        arguments += ["--last_turns"] * workload.last_turns
    arguments += [f"--seconds={seconds}", *["--bf16"] * (precision == "bfloat16")]
    return json.loads(output_of(arguments, YARDSTICK_ALLOCATOR))


def read_into_page_cache(folder: Path) -> None:
    """The yardstick's figures leave the disk out, and so do ours."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        path.read_bytes()


def train(folder: Path, model: str, precision: str, batch_size: int, steps: int) -> Figures:
    """The speed is that of history.jsonl, after the first fifth of the steps."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    arguments = command(
        "trainer",
        problem="custom",
        model=model,
        hparams_set=f"{model}_base",
        hparams=f"batch_size={batch_size},precision={precision},min_word_count=1",
        data_dir=folder / "data",
        output_dir=folder / "run",
        schedule="train",
        train_steps=steps,
        local_eval_frequency=steps // 5,
    )
    started = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as trainer:
        logged = [time.perf_counter() for line in trainer.stderr if line.startswith(b"Step 2/")]
    if trainer.returncode:
        sys.exit(f"This failed: {' '.join(arguments)}")
    first, *_, last = map(json.loads, (folder / "run/history.jsonl").read_text().splitlines())
    return {
        "train_turns_per_s": (last["turns"] - first["turns"])
        / (last["seconds"] - first["seconds"]),
        "train_start_s": logged[0] - started,
        "turns_a_step": last["turns"] / steps,
    }


def decode(folder: Path, workload: Workload, precision: str) -> Figures:
    """The whole command on every dialogue, less the whole command on two batches: its start."""
    start, whole = (
        seconds_of(
            command(
                "decoder",
                output_dir=folder / "run",
                decode_from_file=folder / name,
                features_dir=folder,
                decode_to_file=folder / "answers.json",
                decode_hparams=DECODE_HPARAMS.format(precision),
            )
        )
        for name in ("first.json", "asked.json")
    )
    turns = (workload.asked_dialogues - workload.warm_up_dialogues) * workload.answered_turns
    return {"decode_turns_per_s": turns / (whole - start), "decode_start_s": start}


def print_latency(folder: str, model: str, decode_hparams: str, answers: int) -> None:
    """Runs in a process of its own, as a user's program would."""
    born = time.perf_counter()
    import t2t_avsd
    from t2t_avsd.data.dialogue_files import read_dialogues

    assistant = t2t_avsd.load(Path(folder, model), decode_hparams)
    dialogues = read_dialogues(Path(folder, "asked.json"))
    targets = [(d, n) for d in dialogues for n, turn in enumerate(d.turns) if turn.is_target]
    timings = []
    for dialogue, number in random.Random(0).sample(targets, answers + 2):
        frames = np.load(Path(folder, STREAM, f"{dialogue.video_id}.npy"))
        history = [(turn.question, turn.answer) for turn in dialogue.turns[:number]]
        started = time.perf_counter()
        chat = assistant.open(frames, history)
        opened = time.perf_counter()
        chat.ask(dialogue.turns[number].question)
        timings.append([1e3 * (time.perf_counter() - since) for since in (started, opened, born)])
    new_video, open_video, _ = np.median(timings[2:], axis=0)
    figures = {"one_answer_ms": new_video, "next_answer_ms": open_video}
    print(json.dumps(figures | {"first_answer_s": timings[0][-1] / 1e3}))


def latency(folder: Path, workload: Workload, precision: str) -> Figures:
    def figures(model: str, decode_hparams: str) -> Figures:
        arguments = str(folder), model, decode_hparams, workload.lone_answers
        return json.loads(in_new_process("speed", "print_latency", *arguments))

    hparams = DECODE_HPARAMS.format(precision)
    folders = {"output_dir": folder / "run", "export_dir": folder / "export"}
    output_of(command("exporter", **folders, decode_hparams=hparams, overwrite=True))
    of_export = {f"export_{key}": value for key, value in figures("export", "").items()}
    return figures("run", hparams) | of_export


def report(title: str, rounds: list[tuple[Figures, Figures]], trains: bool) -> None:
    """Medians over the rounds. A ratio is taken within a round, and then its median."""
    ours = {key: statistics.median(own[key] for own, _ in rounds) for key in rounds[0][0]}
    print(f"\n{title:30}{'ours':>8}{'yardstick':>11}{'ratio':>8}")
    for label, our_key, their_key, less_is_better in ROWS[not trains :]:
        theirs = statistics.median(other[their_key] for _, other in rounds)
        power = -1 if less_is_better else 1
        ratios = sorted((own[our_key] / other[their_key]) ** power for own, other in rounds)
        spread = f"  ({ratios[0]:.1f} to {ratios[-1]:.1f})" * (len(ratios) > 1)
        print(
            f"{label:30}{ours[our_key]:8.1f}{theirs:11.1f}{statistics.median(ratios):7.2f}x{spread}"
        )
    print(
        f"With imports and tracing: two training steps in {ours['train_start_s']:.1f} s, "
        f"two batches decoded in {ours['decode_start_s']:.1f} s, "
        f"one answer in {ours['first_answer_s']:.1f} s. "
        f"Our steps held {ours['turns_a_step']:.0f} turns.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path, help="AVSD's valid_set.json")
    parser.add_argument("--yardstick_python", type=Path, required=True, help="one with torch")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["avsd"])
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="for each of the yardstick's")
    args = parser.parse_args()

    for name in args.workloads:
        workload = WORKLOADS[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            batch_size = round(BATCH_TURNS * write(workload, args.dialogues, folder))
            output_of(
                command("datagen", problem="custom", tmp_dir=folder, data_dir=folder / "data")
            )
            is_brief = workload.last_turns or workload.model == LANGUAGE_MODEL
            steps = 10 if is_brief else 5 * args.seconds
            for precision in args.precisions:
                rounds = []
                for _ in range(args.rounds):
                    theirs = yardstick(
                        args.yardstick_python, folder, workload, precision, args.seconds
                    )
                    read_into_page_cache(folder)
                    ours = train(folder, workload.model, precision, batch_size, steps)
                    ours |= decode(folder, workload, precision)
                    ours |= latency(folder, workload, precision)
                    rounds.append((ours, theirs))
                assert workload.words in (0, len((folder / "run/vocab.txt").read_text().split()))
                report(f"{name}, {precision}", rounds, trains=not workload.last_turns)


if __name__ == "__main__":
    main()
