"""Measures what decoding adds to a network's time, and memory against a video's length.

    python benchmarks/features.py overlap --extractor=hf:timm/resnet50.a1_in1k VIDEO
    python benchmarks/features.py memory --extractor=hf:timm/resnet50.a1_in1k

Without --weights_dir, `--extractor=i3d_rgb` runs I3D on its initial weights, which cost the same.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from t2t_avsd import extractors, runtime
from t2t_avsd.extractors.i3d import I3dRgb
from t2t_avsd.video.decoding import open_clip
from t2t_avsd.video.encoding import write_video
from t2t_avsd.video.extraction import extract_features


def create(options: argparse.Namespace) -> extractors.Extractor:
    if options.extractor != "i3d_rgb":
        return extractors.create(options.extractor, options.weights_dir)
    from t2t_avsd.extractors.i3d_network import InceptionI3d

    return I3dRgb(InceptionI3d().features, "signed", "untrained")


def timed(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def overlap(options: argparse.Namespace) -> None:
    """The network on pictures already in memory, against the whole path from the file, in turns."""
    extractor = create(options)
    with open_clip(options.video) as clip:
        pictures = list(clip.pictures(extractor.picture_rate, extractor.picture_size))
    extractor.extract(pictures[:16])  # Traces the network.
    alone, whole = [], []
    for _ in range(options.repeats):
        alone.append(timed(lambda: extractor.extract(pictures)))
        whole.append(timed(lambda: extract_features(options.video, extractor)))
    print(f"{extractor.name} on {clip.seconds:.1f} s of video, median of {options.repeats}:")
    for index, clock in enumerate(["wall", "CPU"]):
        network, total = (statistics.median(run[index] for run in runs) for runs in (alone, whole))
        added = total / network - 1
        print(f"  {clock}: network {network:.2f} s, with decoding {total:.2f} s ({added:+.1%})")


def memory(options: argparse.Namespace) -> None:
    """A fresh process's peak for each length, on a drifting 480 x 270 pattern at 24 a second."""
    pattern = np.indices((270, 480, 3)).prod(axis=0).astype(np.uint8) // 8
    flags = [f"--extractor={options.extractor}"]
    flags += [f"--weights_dir={options.weights_dir}"] if options.weights_dir else []
    with tempfile.TemporaryDirectory() as folder:
        second, video = Path(folder, "second.mp4"), Path(folder, "long.mp4")
        write_video((np.roll(pattern, step, axis=1) for step in range(24)), second, 24)
        for minutes in (1, 10):
            repeat(second, video, 60 * minutes)
            subprocess.run([sys.executable, __file__, "peak", video, *flags], check=True)


def repeat(second: Path, video: Path, times: int) -> None:
    """Copies a clip of one second end to end, which is far quicker than encoding it again."""
    import av

    with av.open(second) as source, av.open(video, "w") as output:
        track = output.add_stream_from_template(source.streams.video[0])
        ticks = int(1 / source.streams.video[0].time_base)
        for count in range(times):
            source.seek(0)
            for packet in source.demux():
                if packet.size:
                    packet.pts, packet.dts = packet.pts + count * ticks, packet.dts + count * ticks
                    packet.stream = track
                    output.mux(packet)


def peak(options: argparse.Namespace) -> None:
    extractor = create(options)
    frames = extract_features(options.video, extractor)
    # Linux's own mark, since getrusage's would start from the parent process's.
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    megabytes = int(kibibytes) * 1024 / 1e6
    seconds, features = len(frames) / extractor.rate, frames.nbytes / 1e6
    print(f"{seconds:.0f} s of video: peak {megabytes:.0f} MB, with {features:.1f} MB of features")


def main() -> None:
    measures = {"overlap": overlap, "memory": memory, "peak": peak}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("video", type=Path, nargs="?")
    parser.add_argument("--extractor", default="hf:timm/resnet50.a1_in1k")
    parser.add_argument("--weights_dir", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_intermixed_args()
    if options.measure != "memory" and not options.video:
        parser.error(f"{options.measure} needs a video")
    runtime.start_tensorflow()
    measures[options.measure](options)


if __name__ == "__main__":
    main()
