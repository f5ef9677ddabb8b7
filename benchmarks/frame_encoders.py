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
from t2t_avsd.modeling.float32_layer import making_layers
from t2t_avsd.modeling.hardware import inference_compute
from t2t_avsd.modeling.model import Video
from t2t_avsd.models.layers.base import Layer
from t2t_avsd.models.layers.frame_lstm import FrameLSTM
from t2t_avsd.models.layers.guided_summary import GuidedSummary
from t2t_avsd.sequences import Sequences

WIDTH, QUESTION_TOKENS = 256, 10  # Table 1's 8.5 words, and the end token.
# Videos, questions about each, and whether gradients are taken.
JOBS = {
    "One question": (1, 1, False),
    "Ten questions": (1, 10, False),
    "Training step": (5, 10, True),
}


class Summarizer(Layer):
    def __init__(self) -> None:
        super().__init__()
        self.summary = GuidedSummary(question_guided_base().replace(dropout=0.0))

    def call(self, video: Video, words: Sequences, dialogue: tf.Tensor) -> tf.Tensor:
        return self.summary(words, dialogue, video).summaries


class Recurrent(Layer):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = FrameLSTM(width=WIDTH, layers=1)

    def call(self, video: Video, words: Sequences, dialogue: tf.Tensor) -> tf.Tensor:
        return self.lstm(video).frames


def traced(encoder: Layer, training: bool) -> Callable[..., object]:
    """One graph for every shape, as in the models."""

    def encode(frames, counts, words, lengths, dialogue):
        video = Video(Sequences.from_flat(frames, counts).padded(), counts)
        return encoder(video, Sequences.from_flat(words, lengths), dialogue, training=training)

    def differentiate(frames, counts, words, lengths, dialogue):
        with tf.GradientTape() as tape:
            tape.watch([frames, words])
            loss = tf.nn.l2_loss(encode(frames, counts, words, lengths, dialogue))
        return tape.gradient(loss, [frames, words, *(w.value for w in encoder.weights)])

    encode(*random_inputs(1, 1, 2))  # The first call makes the weights.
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
    with making_layers(inference_compute("float32")):
        encoders = Summarizer(), Recurrent()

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
