"""What the trainer, the search and the export rely on, as one check for any registered model."""

import functools
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose, assert_equal

from t2t_avsd import registry
from t2t_avsd.data.batching import Batch, batch_spec, collate, is_trained
from t2t_avsd.data.dialogue import Dialogue, Example, Stream, Turn
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.export.description import suffixes
from t2t_avsd.export.exporter import export
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.modeling.mode import Mode
from t2t_avsd.modeling.model import Compute
from t2t_avsd.runs.checkpoints import Checkpoint
from t2t_avsd.runs.progress import Progress
from t2t_avsd.runs.run import Description, Run
from t2t_avsd.text.vocabulary import Vocabulary
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.learner import Learner, Share, Totals

_WORDS = "abcdefghij"
_STREAMS = {"rgb": Stream("rgb", 5), "audio": Stream("audio", 3)}
_DECODING = DecodeHParams(beam_size=2, alpha=0, max_length=4)
_ROUNDS, _STEPS, _RATE = 4, 100, 0.02


def check_model(name: str, hparams: HParams, vocabulary: Vocabulary | None = None) -> None:
    """Raises an AssertionError that says which promise the model breaks.

    It trains on a few made-up words, so give it narrow `hparams`, with little dropout.
    """
    model_class, hparams = registry.models[name], hparams.replace(stream="")
    if vocabulary is None:
        hparams = hparams.completed()
        vocabulary = model_class.new_vocabulary(hparams, dict.fromkeys(_WORDS, 10**6))
    streams = model_class.choose_streams(hparams, _STREAMS)
    description = Description("custom", name, "", streams, "", "", 0, None, [])
    with tempfile.TemporaryDirectory() as folder:
        subject = _Subject(Run(Path(folder, "run"), description, hparams, vocabulary))
        subject.check_turns_stand_alone()
        subject.check_learns()
        subject.check_exports(Path(folder, "export"))


class _Subject:
    def __init__(self, run: Run) -> None:
        keras.utils.set_random_seed(0)
        self.run, self.model = run, run.untrained_model(Compute())
        self.answerer = Answerer(self.model, _DECODING)
        losses = functools.partial(self.model, mode=Mode.BATCH)
        self.losses = tf.function(
            lambda b: losses(b)[0], [batch_spec(self.model.streams)], autograph=False
        )
        self.random = np.random.default_rng(0)
        # Each stream has lengths of its own, and is missing from one video.
        self.sample = [
            self.example([Turn(self.text(), (self.text(),)) for _ in range(turns)], rgb, audio)
            for turns, rgb, audio in [(3, 19, 2), (1, 0, 3), (2, 4, 0)]
        ]

    def text(self) -> str:
        """Its "z" is unknown."""
        return " ".join(self.random.choice([*_WORDS, "z"], self.random.integers(1, 6)))

    def example(self, turns: Sequence[Turn], rgb: int, audio: int) -> Example:
        rows = {"rgb": rgb, "audio": audio}
        frames = {
            stream.name: self.random.standard_normal((rows[stream.name], stream.width), np.float32)
            for stream in self.model.streams
        }
        return Example(Dialogue("", tuple(turns)), frames)

    def answer(self, batch: Batch) -> list[np.ndarray]:
        """Texts and scores, each [turns, beams]."""
        encoded = batch._replace(features=self.answerer.encode_videos(batch.features))
        return [part.numpy() for part in self.answerer.answer_batch(encoded)]

    def check_turns_stand_alone(self) -> None:
        fault = "A turn depends on padding, its batch mates, a later turn or its own answer."
        batch = collate(self.sample, is_trained)
        together = zip(*self.answer(batch), self.losses(batch), strict=True)
        for example in self.sample:
            earlier: list[Turn] = []
            for turn in example.dialogue.turns:
                texts, scores, loss = next(together)
                alone = collate([_with_turns(example, *earlier, turn)], is_trained)
                assert_allclose(self.losses(alone)[0], loss, 0, 2e-5, err_msg=fault)
                changed = _with_turns(example, *earlier, replace(turn, answers=("j i j i j i",)))
                [new_texts], [new_scores] = self.answer(collate([changed], is_trained))
                assert_equal(new_texts, texts, fault)
                assert_allclose(new_scores, scores, 0, 2e-5, err_msg=fault)
                earlier.append(replace(turn, is_target=False))

    def check_learns(self) -> None:
        """Two dialogues differ in their video alone, and a second turn asks what came before."""
        one, other = (self.example([], 2, 2) for _ in range(2))
        lessons = [(one, "a", "c d", "g"), (other, "a", "e", "h"), (one, "b", "f", "i j")]
        count = 2 if getattr(self.run.hparams, "use_history", True) else 1
        sample = [
            _with_turns(video, *[Turn(question, (first,)), Turn("j", (second,))][:count])
            for video, question, first, second in lessons
        ]
        batch, videoless = collate(sample, is_trained), collate(self.sample[1:2], is_trained)
        student = self.run.untrained_model(Compute("mixed_bfloat16"))
        learner = Learner(student, Cluster(tf.distribute.OneDeviceStrategy("CPU")))

        def totals(lesson: Batch, step: int) -> Totals:
            share = Share(lesson, tf.constant(1.0), tf.constant([0, step], tf.int64))
            return learner.totals([[share]], 1.0, stop=False)

        first, again = (totals(batch, 0).loss.numpy() for _ in range(2))
        assert_equal(again, first, "Training draws at random outside a layer's SeedGenerator.")
        for step in range(1, 1 + _ROUNDS * _STEPS):
            found = totals(batch if step > 1 else videoless, step)
            is_finite = learner.update(found, 1.0, _RATE / (1 + (step - 1) // _STEPS), step)
            assert_equal(is_finite, True, "The loss or its gradient is not finite.")
            if step % _STEPS == 0:
                self.model.write_weights(student.read_weights(), "The trained model")
                texts, scores = self.answer(batch)
                if np.array_equal(texts[:, 0], batch.answer):
                    break
        assert_equal(texts[:, 0], batch.answer.numpy(), "It did not learn three short dialogues.")
        fault = "The search and the loss give an answer different likelihoods."
        assert_allclose(-scores[:, 0], self.losses(batch), 0, 1e-4, err_msg=fault)

    def check_exports(self, folder: Path) -> None:
        """By way of a checkpoint. Each turn is a row of its own, padded with large numbers."""
        run, batch = self.run, collate(self.sample, is_trained)
        run.save()
        weights = self.model.read_weights()
        run.checkpoints.save(
            Checkpoint(run.identity, run.hparams.network(), Progress(), weights), 1
        )
        export(Run.open(run.folder), folder, _DECODING)
        loaded = tf.saved_model.load(str(folder))

        turns, rows = batch.turns, batch.turns.dialogue.numpy()
        seen = tf.range(turns.history.shape[1]) < turns.history_size[:, None]
        history = tf.where(seen, tf.gather(turns.history, rows), "")
        inputs = {"question": turns.question, "history": history}
        if self.model.reads_caption:
            inputs["caption"] = tf.gather(turns.caption, rows)
        for name, suffix in suffixes(self.model.streams).items():
            frames = np.full([len(rows), 21, _STREAMS[name].width], 1e3, np.float32)
            for padded, row in zip(frames, rows, strict=True):
                padded[: len(self.sample[row].frames[name])] = self.sample[row].frames[name]
            inputs[f"frames{suffix}"] = tf.constant(frames)
            inputs[f"frame_count{suffix}"] = tf.gather(batch.features[name].counts, rows)

        texts, scores = self.answer(batch)
        for row in range(len(rows)):  # A lone turn has a search of its own.
            alone = {name: tensor[row : row + 1] for name, tensor in inputs.items()}
            score = loaded.signatures["serving_default"](**alone)["score"]
            assert_allclose(
                score, scores[row, 0], 0, 1e-4, err_msg="A lone turn answers otherwise."
            )
        served = loaded.signatures["serving_default"](**inputs)
        fault = "Its export answers otherwise."
        assert_equal(served["answer"].numpy(), texts[:, 0], fault)
        assert_allclose(served["score"], scores[:, 0], 0, 1e-4, err_msg=fault)

        fault = "Each token's attention must sum to 1 over its video's frames, and be 0 elsewhere."
        attention = served["frame_attention"].numpy()
        is_token = served["question_tokens"].numpy() != b""
        is_frame = np.arange(attention.shape[2]) < inputs["frame_count"].numpy()[:, None]
        assert_equal(attention[~(is_token[:, :, None] & is_frame[:, None])], 0, fault)
        assert_allclose(attention.sum(2), is_token & is_frame[:, :1], 0, 1e-5, err_msg=fault)


def _with_turns(example: Example, *turns: Turn) -> Example:
    return replace(example, dialogue=replace(example.dialogue, turns=turns))
