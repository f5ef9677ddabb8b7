"""Times a job with and without each trick, in turn, and prints how much longer it takes without.

    python benchmarks/ablations.py valid_set.json WORK_DIR train|decode|ask [--tricks NAME...]

Each job runs from files to its result, on the paper's model. WORK_DIR keeps the workload and a
briefly trained run, whose answers end by themselves.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from speed import command, output_of
from workloads import BATCH_TURNS, STREAM, WORKLOADS, write

from t2t_avsd import runtime

LONE_ANSWERS = 20
FORCED = "min_length=16,max_length=16"
Job = Callable[[int], object]  # Does the work of that round, which has dialogues of its own.


def prepare(workload: str, dialogues: Path, folder: Path, steps: int) -> None:
    batch_size = round(BATCH_TURNS * write(WORKLOADS[workload], dialogues, folder))
    flags = {"problem": "custom", "data_dir": folder / "data"}
    output_of(command("datagen", **flags, tmp_dir=folder))
    flags |= {"model": "question_guided", "hparams_set": "question_guided_fast"}
    flags |= {"hparams": f"batch_size={batch_size},min_word_count=1", "schedule": "train"}
    output_of(command("trainer", **flags, output_dir=folder / "run", train_steps=steps))


def some(items: list, count: int, number: int) -> list:
    return list(itertools.islice(itertools.cycle(items), count * number, count * (number + 1)))


def new_job(name: str, folder: Path, precision: str, forced: bool) -> Job:
    import tensorflow as tf
    import tricks

    import t2t_avsd
    from t2t_avsd.data.batching import collate, is_trained
    from t2t_avsd.data.dialogue_files import read_dialogues
    from t2t_avsd.modeling.hardware import training_compute
    from t2t_avsd.runs.run import Run
    from t2t_avsd.submissions.files import _with_features
    from t2t_avsd.training.cluster import Cluster
    from t2t_avsd.training.learner import Learner, Share

    run, dialogues = Run.open(folder / "run"), read_dialogues(folder / "asked.json")
    count = BATCH_TURNS // sum(turn.is_target for turn in dialogues[0].turns)  # In a batch.
    search = f"batch_size={BATCH_TURNS},precision={precision}"

    def records(examples: Iterator) -> Iterator:
        return itertools.chain.from_iterable(map(tricks.records, examples))

    if name == "train":
        dataset, places = run.dataset(), list(range(len(read_dialogues(folder / "train.json"))))
        model = run.untrained_model(training_compute(precision, on_gpu=False))
        learner = Learner(model, Cluster.create(worker_gpu=0))

        def train(number: int) -> object:
            examples = records(dataset.read("train", [STREAM], some(places, count, number)))
            batch, seed = collate(list(examples), is_trained), tf.constant([0, number], tf.int64)
            totals = learner.totals([[Share(batch, tf.constant(1.0), seed)]], 1.0, stop=False)
            return learner.update(totals, 1.0, 1e-4, 1 + number)

        return train

    if name == "decode":
        answerer = run.answerer(run.decode_hparams(f"{search},{FORCED}" if forced else search))

        def decode(number: int) -> object:
            examples, _ = _with_features(answerer, some(dialogues, 4 * count, number), folder, ())
            return list(answerer.answer_all(records(examples)))

        return decode

    assistant = t2t_avsd.load(run.folder, f"{search},{FORCED}")

    def ask(number: int) -> None:
        for place, dialogue in enumerate(some(dialogues, LONE_ANSWERS, number)):
            *earlier, turn = dialogue.turns[: 1 + place % len(dialogue.turns)]
            frames = np.load(folder / STREAM / f"{dialogue.video_id}.npy")
            assistant.open(frames, [(t.question, t.answer) for t in earlier]).ask(turn.question)

    return ask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dialogues", type=Path, help="AVSD's valid_set.json")
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("job", choices=["train", "decode", "ask"])
    parser.add_argument("--tricks", nargs="*", help="by default, all that serve the job")
    parser.add_argument("--workload", choices=WORKLOADS, default="avsd")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--forced", action="store_true", help="decode 16 words, untrained")
    args = parser.parse_args()
    folder = args.work_dir / (args.workload + "_forced" * args.forced)
    if not folder.exists():
        prepare(args.workload, args.dialogues, folder, 1 if args.forced else 200)

    runtime.start_tensorflow(for_answering=args.job != "train")
    from tricks import TRICKS, without

    def seconds(job: Job, trick: str | None, number: int) -> float:
        with without(trick):
            started = time.perf_counter()
            job(number)
            return time.perf_counter() - started

    whole, numbers = new_job(args.job, folder, args.precision, args.forced), itertools.count()
    served = [trick for trick, (_, jobs) in TRICKS.items() if args.job in jobs]
    for trick in served if args.tricks is None else args.tricks:
        with without(trick):
            lesser = new_job(args.job, folder, args.precision, args.forced)
        # The first two rounds trace and compile.
        rounds = [
            (seconds(lesser, trick, number), seconds(whole, None, number))
            for number in itertools.islice(numbers, 2 + args.rounds)
        ][2:]
        low, median, high = (100 * (x - 1) for x in statistics.quantiles(a / b for a, b in rounds))
        print(
            f"{args.job}, without {trick}: {median:+.0f}% ({low:+.0f}% to {high:+.0f}%), "
            f"from {statistics.median(b for _, b in rounds):.3f} s a round",
            flush=True,
        )


if __name__ == "__main__":
    main()
