"""Times the per-token summariser against an LSTM over the frames: the claim of section 4.1.

    python benchmarks/frame_encoders.py

Both sides are the models' own layers, in float32 at the paper's width, on random frames that are
already projected. The summariser's side includes the BiLSTM over the question and the gate, which
only it needs. The LSTM runs once for each video, however many questions there are.
"""

# ruff: noqa: E402
import argparse
import statistics
import time
from collections.abc import Callable

from t2t_avsd import runtime

runtime.start_tensorflow()

import tensorflow as tf

from t2t_avsd.hparams.question_guided import question_guided_base
from t2t_avsd.modeling import gradients
from t2t_avsd.modeling.hardware import inference_compute
from t2t_avsd.modeling.model import Compute, Video
from t2t_avsd.modeling.sequences import Sequences
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.frame_lstm import FrameLSTM
from t2t_avsd.models.layers.guided_summary import GuidedSummary

WIDTH, QUESTION_TOKENS = 256, 10  # Table 1's 8.5 words, and the end token.
# Videos, questions about each, and whether gradients are taken.
JOBS = {
    "One question": (1, 1, False),
    "Ten questions": (1, 10, False),
    "Training step": (5, 10, True),
}


class Summarizer(Layer):
    def __init__(self, compute: Compute) -> None:
        super().__init__("summarizer", compute)
        self.summary = GuidedSummary(WIDTH, question_guided_base(), compute)

    def call(self, frames: Sequences, words: Sequences, dialogue: tf.Tensor) -> tf.Tensor:
        return self.summary(words, dialogue, Video(frames.padded(), frames.lengths)).summaries


class Recurrent(Layer):
    def __init__(self, compute: Compute) -> None:
        super().__init__("recurrent", compute)
        self.lstm = FrameLSTM(WIDTH, 1, "frames", compute)

    def call(self, frames: Sequences, words: Sequences, dialogue: tf.Tensor) -> tf.Tensor:
        return self.lstm(frames).frames


def traced(encoder: Layer, training: bool) -> Callable[..., object]:
    """One graph for every shape, as in the models."""

    def encode(frames, counts, words, lengths, dialogue):
        rows = Sequences.from_flat(frames, counts), Sequences.from_flat(words, lengths)
        return encoder(*rows, dialogue)

    def differentiate(frames, counts, words, lengths, dialogue):
        with gradients.attached(), tf.GradientTape() as tape:
            tape.watch([frames, words])
            loss = tf.nn.l2_loss(encode(frames, counts, words, lengths, dialogue))
        return tape.gradient(loss, [frames, words, *(w.value for w in encoder.weights)])

    rows, numbers = tf.TensorSpec([None, WIDTH]), tf.TensorSpec([None], tf.int32)
    signature = [rows, numbers, rows, numbers, numbers]
    return tf.function(differentiate if training else encode, signature, autograph=False)


def random_inputs(videos: int, questions: int, frames: int) -> list[tf.Tensor]:
    turns = videos * questions
    return [
        tf.random.normal([videos * frames, WIDTH]),
        tf.fill([videos], frames),
        tf.random.normal([turns * QUESTION_TOKENS, WIDTH]),
        tf.fill([turns], QUESTION_TOKENS),
        tf.range(turns) // questions,
    ]


def milliseconds(
    function: Callable[..., object], inputs: list[tf.Tensor], repeats: int, cpu_time: bool
) -> float:
    """The median, after two calls to warm up."""
    clock, times = time.process_time if cpu_time else time.perf_counter, []
    for _ in range(2 + repeats):
        start = clock()
        function(*inputs)
        tf.test.experimental.sync_devices()
        times.append(clock() - start)
    return 1000 * statistics.median(times[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, nargs="+", default=[50, 179, 1000])
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--cpu_time", action="store_true", help="for a machine that is busy")
    arguments = parser.parse_args()
    compute = inference_compute("float32")
    encoders = Summarizer(compute), Recurrent(compute)

    print("| Job | Frames | Summariser, ms | LSTM, ms | LSTM / summariser |\n|---|--:|--:|--:|--:|")
    for job, (videos, questions, training) in JOBS.items():
        functions = [traced(encoder, training) for encoder in encoders]
        for frames in arguments.frames:
            inputs = random_inputs(videos, questions, frames)
            ours, lstm = (
                milliseconds(f, inputs, arguments.repeats, arguments.cpu_time) for f in functions
            )
            print(f"| {job} | {frames:,} | {ours:.2f} | {lstm:.2f} | {lstm / ours:.1f} |")


if __name__ == "__main__":
    main()
