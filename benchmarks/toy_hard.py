"""Gives each run's share of exact answers on toy_hard, by kind of question, and its evidence's IoU.

python benchmarks/toy_hard.py RUN [RUN ...] [--split=test]
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from t2t_avsd import runtime


def measure(folder: Path, split: str) -> dict[str, float]:
    from t2t_avsd.problems.toy.hard_dialogues import question_kind
    from t2t_avsd.runs.run import Run
    from t2t_avsd.scoring.iou import iou_measures

    run = Run.open(folder)
    examples = run.dataset().read(split, [stream.name for stream in run.description.streams])
    right, found, true = defaultdict(list), [], []
    for dialogue, answers in run.answerer(gives_evidence=True).answer_all(examples):
        for turn, (best, *_) in zip(dialogue.turns, answers, strict=True):
            right[question_kind(turn.question)].append(best.text == turn.answer)
            found.append(best.evidence)
            true.append(turn.evidence)
    shares = {kind: statistics.mean(right[kind]) for kind in sorted(right)}
    first, second = iou_measures(found, true)
    return shares | first.of_corpus() | second.of_corpus()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--split", default="validation")
    args = parser.parse_args()
    runtime.start_tensorflow(for_answering=True)
    for folder in args.runs:
        figures = measure(folder, args.split).items()
        print(folder, ", ".join(f"{name} {100 * value:.1f}" for name, value in figures), flush=True)


if __name__ == "__main__":
    main()
