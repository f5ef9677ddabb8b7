"""Times every command from start to exit, on `toy` and on a folder of AVSD's files.

python benchmarks/commands.py DOWNLOADS VIDEO
"""

import argparse
import tempfile
import time
from pathlib import Path

from serving import server
from speed import command, seconds_of


def time_all(problem: str, downloads: Path, videos: list[Path], folder: Path) -> dict[str, float]:
    data, run, answers, true = (folder / name for name in ("data", "run", "a.json", "true.json"))
    dataset = {"problem": problem, "data_dir": data}
    brief = {"train_steps": 20, "local_eval_frequency": 10}
    search = "min_length=12,max_length=12"
    model = {"model": "question_guided", "hparams_set": "question_guided_base"}
    other_rows = ["no_toksumm", "no_gating", "no_toksumm_no_gating"]
    jobs = {
        "datagen": command(
            "datagen", **dataset, **{"tmp_dir": downloads} if problem != "toy" else {}
        ),
        "trainer": command(
            "trainer", **dataset, **model, **brief, output_dir=run, schedule="train"
        ),
        "decoder": command(
            "decoder",
            output_dir=run,
            decode_to_file=answers,
            references_to_file=true,
            decode_hparams=search,
        ),
        "score": command("score", hypotheses=answers, references=true, protocol="nlgeval"),
        "avg-all": command("avg-all", model_dir=run, output_dir=folder / "mean"),
        "exporter": command("exporter", output_dir=run),
        "plot": command("plot", output_dir=run, figure="attention", plot_to_file=folder / "a.png"),
        "experiment": [
            *command("experiment", **dataset, **brief, experiment="table3", num_seeds=1),
            *(f"--output_dir={folder}/table", f"--decode_hparams={search}", "--novalidate"),
            *(f"--leave_out=question_guided-{row}" for row in other_rows),
        ],
        "features": [*command("features", extractor="appearance", features_dir=folder), *videos],
    }
    seconds = {name: seconds_of(arguments) for name, arguments in jobs.items()}
    started = time.perf_counter()
    with server(run / "export"):
        return seconds | {"server": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("video", type=Path)
    args = parser.parse_args()
    for problem, copies in {"toy": 1, "avsd": 20}.items():
        with tempfile.TemporaryDirectory() as scratch:
            videos = [Path(scratch, f"{number}{args.video.suffix}") for number in range(copies)]
            for video in videos:
                video.symlink_to(args.video.resolve())
            seconds = time_all(problem, args.downloads, videos, Path(scratch))
            print(
                problem, ", ".join(f"{name} {s:.1f} s" for name, s in seconds.items()), flush=True
            )


if __name__ == "__main__":
    main()
