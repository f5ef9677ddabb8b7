"""How often each run answers the real split's probes rightly, with own and with swapped videos.

    python benchmarks/probes.py REAL_SPLIT RUN [RUN ...]

An answer is right if it holds the probe's word, and none of the other words that probes of its kind
have. The videos are swapped as t2t-avsd-evaluate swaps them. It prints JSON, in percent.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import t2t_avsd
from t2t_avsd.asking.video_folder import VideoFolder
from t2t_avsd.evaluation.exam import Exam
from t2t_avsd.evaluation.trial import run_trial
from t2t_avsd.text.tokenizer import words_of


def figures(run: str, exam: Exam) -> Iterator[dict[str, object]]:
    replies = run_trial(run, t2t_avsd.load(run), exam, chooses=False).replies
    by_probe = defaultdict(dict)
    for number, question in enumerate(exam.questions):
        by_probe[question.turn.question][number] = question.turn.answer
    for probe, truths in by_probe.items():
        counts = Counter(truths.values())
        shares = {
            videos: mean(counts.keys() & words_of(own[n].text) == {t} for n, t in truths.items())
            for videos, own in replies.items()
        }
        shares["commonest"] = max(counts.values()) / len(truths)
        percents = {name: round(100 * share, 1) for name, share in shares.items()}
        yield {"run": run, "probe": probe, "questions": len(truths), **percents}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split_dir", type=Path, help="what real_split.py wrote")
    parser.add_argument("runs", nargs="+")
    args = parser.parse_args()
    videos = VideoFolder(None, args.split_dir)
    exam = Exam.read(args.split_dir / "probes.json", videos, limit=None, seed=0)
    for run in args.runs:
        for line in figures(run, exam):
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
