"""What the trainer, the search and the export rely on, for every registered model."""

from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import batch_spec, collate, is_trained
from t2t_avsd.data.dialogue import Dialogue, Example, Turn
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.export.description import suffixes
from t2t_avsd.export.exporter import export
from t2t_avsd.modeling.model import Compute
from t2t_avsd.runs.checkpoints import Checkpoint
from t2t_avsd.runs.progress import Progress
from t2t_avsd.runs.run import Description, Run
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.learner import Learner, Share
from tests.samples import STREAMS, examples, small_settings, traced

DECODING = DecodeHParams(beam_size=2, alpha=0, max_length=4)
STEPS = 100


@pytest.mark.parametrize("name", registry.models.names())
def test_every_model_keeps_the_contract(name, tmp_path):
    run = new_run(name, tmp_path / "run")
    keras.utils.set_random_seed(0)
    model = run.untrained_model(Compute())
    answerer = Answerer(model, DECODING)
    answer = tf.function(
        lambda b: answerer.answer_batch(b._replace(features=answerer.encode_videos(b.features))),
        [batch_spec(model.streams)],
        autograph=False,
    )
    losses = traced(model, lambda batch: model.answer_losses(batch, None)[0])
    sample = uneven_dialogues(model)

    check_turns_stand_alone(sample, answer, losses)
    check_learns(run, model, answer, losses)
    check_restores(run, model, answer)
    check_exports(run, sample, answer, tmp_path / "export")


def new_run(name, folder):
    hparams, vocabulary = small_settings(f"{name}_base", "hidden_size=16,dropout=0.05")
    streams = registry.models[name].choose_streams(hparams, STREAMS)
    description = Description("custom", name, f"{name}_base", streams, "", "", 0, None, [])
    return Run(folder, description, hparams, vocabulary)


def uneven_dialogues(model):
    """Each stream has lengths of its own, and is missing from one video."""
    sample = examples(turns=(3, 1, 2), frames=(19, 3, 6), words=5, streams=STREAMS)
    lengths = [{"rgb": 19, "audio": 2}, {"rgb": 0, "audio": 3}, {"rgb": 4, "audio": 0}]
    return [
        replace(
            example, frames={s.name: example.frames[s.name][: n[s.name]] for s in model.streams}
        )
        for example, n in zip(sample, lengths, strict=True)
    ]


def with_turns(example, turns):
    return replace(example, dialogue=replace(example.dialogue, turns=tuple(turns)))


def check_turns_stand_alone(sample, answer, losses):
    """A turn is the same with no padding, batch mates or later turns, and with another answer."""
    batch = collate(sample, is_trained)
    together = zip(*answer(batch), losses(batch), strict=True)
    for example in sample:
        earlier = []
        for turn in example.dialogue.turns:
            texts, scores, loss = next(together)
            alone = collate([with_turns(example, [*earlier, turn])], is_trained)
            assert float(losses(alone)[0]) == pytest.approx(float(loss), abs=2e-5)
            changed = with_turns(example, [*earlier, replace(turn, answers=("j i j i j i",))])
            [new_texts], [new_scores] = answer(collate([changed], is_trained))
            np.testing.assert_array_equal(new_texts, texts)
            np.testing.assert_allclose(new_scores, scores, atol=2e-5, rtol=0)
            earlier.append(replace(turn, is_target=False))


def check_learns(run, model, answer, losses):
    """The first two dialogues differ in their video alone, and the last asks what came before."""
    videos = [example.frames for example in examples(turns=(1, 1), frames=(2, 2), streams=STREAMS)]
    lessons = [(0, "a", "c d", "g"), (1, "a", "e", "h"), (0, "b", "f", "i j")]
    sample = [
        Example(
            Dialogue("", (Turn(question, (first,)), Turn("j", (second,)))),
            {stream.name: videos[video][stream.name] for stream in model.streams},
        )
        for video, question, first, second in lessons
    ]
    batch = collate(sample, is_trained)
    student = run.untrained_model(Compute("mixed_bfloat16"))
    learner = Learner(student, Cluster(tf.distribute.OneDeviceStrategy("CPU")))
    videoless = collate(uneven_dialogues(model)[1:2], is_trained)
    for step, lesson in enumerate([videoless, *[batch] * STEPS], 1):
        share = Share(lesson, tf.constant(1.0), tf.constant([0, step], tf.int64))
        assert learner.update(learner.totals([[share]], 1.0, False), 1.0, 0.02, step)
    model.write_weights(student.read_weights(), "the student")
    texts, scores = answer(batch)
    np.testing.assert_array_equal(texts[:, 0], batch.answer)
    np.testing.assert_allclose(-scores[:, 0], losses(batch), atol=1e-4)


def check_restores(run, model, answer):
    """The graph says which variables count, since Keras can overlook one."""
    weights = model.read_weights()
    run.save()
    run.checkpoints.save(Checkpoint(run.identity, run.hparams.network(), Progress(), weights), 1)
    restored = Run.open(run.folder).answerer().model.read_weights()
    np.testing.assert_equal(restored, weights)
    used = {id(variable) for variable in answer.get_concrete_function().variables}
    assert used and used <= {id(weight.value) for weight in model.named_weights().values()}


def check_exports(run, sample, answer, folder):
    """Here each turn is a row of its own, and its frames are padded with large numbers."""
    export(run, folder, DECODING)
    loaded = tf.saved_model.load(str(folder))
    batch = collate(sample, is_trained)
    turns, rows = batch.turns, batch.turns.dialogue.numpy()
    seen = tf.range(turns.history.shape[1]) < turns.history_size[:, None]
    inputs = {
        "question": turns.question,
        "history": tf.where(seen, tf.gather(turns.history, rows), ""),
    }
    for name, suffix in suffixes(run.description.streams).items():
        frames = np.full([len(rows), 21, STREAMS[name].width], 1e3, np.float32)
        for padded, row in zip(frames, rows, strict=True):
            padded[: len(sample[row].frames[name])] = sample[row].frames[name]
        inputs[f"frames{suffix}"] = tf.constant(frames)
        inputs[f"frame_count{suffix}"] = tf.gather(batch.features[name].counts, rows)
    served = loaded.signatures["serving_default"](**inputs)

    texts, scores = answer(batch)
    np.testing.assert_array_equal(served["answer"], texts[:, 0])
    np.testing.assert_allclose(served["score"], scores[:, 0], atol=1e-4)
    is_token = served["question_tokens"].numpy() != b""
    is_frame = np.arange(19) < inputs["frame_count"].numpy()[:, None]
    attention = served["frame_attention"].numpy()
    assert not attention[~(is_token[:, :, None] & is_frame[:, None])].any()
    np.testing.assert_allclose(attention.sum(2), is_token & is_frame[:, :1], atol=1e-5)

    videoless = {name: tensor[3:4] for name, tensor in inputs.items()}
    assert loaded.signatures["serving_default"](**videoless)["answer"] == texts[3, 0]
