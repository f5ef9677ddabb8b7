"""Keras's own layers, put in place of ours, work as they do anywhere else."""

import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import t2t_avsd
from t2t_avsd.data.batching import collate, is_trained
from t2t_avsd.errors import UserError
from t2t_avsd.export.exporter import export
from t2t_avsd.modeling.model import Compute
from t2t_avsd.models.question_guided import QuestionGuided
from t2t_avsd.runs.checkpoints import read_checkpoint
from t2t_avsd.runs.run import Run
from t2t_avsd.text.vocabulary import Vocabulary
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.learner import Learner, Share
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.trainer import train
from tests.samples import STREAMS, WORDS, examples, registered, small_settings

pytestmark = pytest.mark.usefixtures("graphs_as_traced")

BATCH = collate(examples(turns=(2, 1), frames=(3, 2), words=3), is_trained)


def changed(change, policy="float32"):
    """With plain layers, so that it runs eagerly and traces nothing."""

    class Changed(QuestionGuided):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            change(self)

    keras.utils.set_random_seed(0)
    hparams, _ = small_settings("question_guided_base", "dropout=0,use_history=false")
    return Changed(hparams, Vocabulary(WORDS), [STREAMS["rgb"]], Compute(policy, "plain"))


def with_gate(*parts):
    return lambda model: setattr(model.summary, "gate", keras.Sequential([p() for p in parts]))


def loss(model, seed):
    return float(model.loss(BATCH, tf.constant([0, seed], tf.int64))[0])


def first_step(model):
    learner = Learner(model, Cluster(tf.distribute.OneDeviceStrategy("CPU")))
    totals = learner.totals(
        [[Share(BATCH, tf.constant(1.0), tf.constant([0, 1], tf.int64))]], 1, False
    )
    return learner.update(totals, 1.0, 0.1, 1)


def test_a_replaced_layer_leaves_no_weights_and_each_model_names_its_own_alike():
    gate = with_gate(layers.LayerNormalization, lambda: layers.Dense(8))
    first, second = changed(gate).named_weights(), changed(gate, "mixed_bfloat16").named_weights()
    assert first.keys() == second.keys()
    assert "guided_summary/sequential/layer_normalization/gamma" in first
    assert not [name for name in first if name.startswith("gate_")]
    assert keras.config.dtype_policy().name == "float32"


@pytest.mark.parametrize("place", ["gate", "frames"])
def test_dropout_follows_its_rate_and_the_seed_and_only_in_training(place):
    def with_dropout(rate):
        def change(model):
            owner, name = (
                (model.summary, "gate") if place == "gate" else (model.projection, "linear")
            )
            setattr(owner, name, keras.Sequential([layers.Dense(8), layers.Dropout(rate)]))

        return changed(change)

    half, most = with_dropout(0.5), with_dropout(0.9)
    assert loss(half, 1) == loss(half, 1) != loss(half, 2)
    assert loss(half, 1) != loss(most, 1)
    videos = (model.encode_video(BATCH.features) for model in (half, most))
    gates = [
        m.encode_turns(v, BATCH.turns).state for m, v in zip((half, most), videos, strict=True)
    ]
    np.testing.assert_array_equal(*gates)


def test_regularisers_and_constraints_apply():
    options = {"kernel_regularizer": keras.regularizers.L2(0.5), "bias_constraint": "non_neg"}
    free, bound = (changed(with_gate(lambda o=o: layers.Dense(8, **o))) for o in ({}, options))
    kernel, bias = bound.summary.gate.get_weights()
    tokens = float(free.loss(BATCH, tf.zeros([2], tf.int64))[1])
    assert loss(bound, 1) - loss(free, 1) == pytest.approx(tokens * 0.5 * np.sum(kernel**2), 1e-4)
    first_step(bound)
    bias = bound.summary.gate.get_weights()[1]
    assert bias.min() == 0 < bias.max()


def test_a_weight_with_no_gradient_stops_the_run_by_name():
    model = changed(
        with_gate(lambda: layers.Dense(8, name="cut_off"), lambda: layers.Lambda(tf.stop_gradient))
    )
    with pytest.raises(UserError, match=r"no gradient to \S*/cut_off/kernel, \S*/cut_off/bias,"):
        first_step(model)


def test_a_variable_that_keras_does_not_know_stops_the_run_by_name():
    stray = tf.Variable(1.0, name="stray")
    model = changed(lambda model: setattr(model.summary, "gate", lambda x, training: x * stray))
    with pytest.raises(UserError, match="The loss uses stray,"):
        first_step(model)


class AllKeras(QuestionGuided):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.projection.linear = keras.Sequential([layers.Dense(8), layers.BatchNormalization()])
        self.summary.gate = keras.Sequential(
            [layers.LayerNormalization(name="norm"), layers.Dropout(0.3), layers.Dense(8)]
        )
        self.question.forward.lstms[0] = layers.GRU(4, return_sequences=True, return_state=True)
        self.decoder.cell = layers.GRUCell(8, dropout=0.2)


def test_such_a_model_trains_resumes_bit_for_bit_decodes_and_exports(small_data, tmp_path):
    def weights_after(folder, steps):
        hparams = "hidden_size=8,use_history=false,precision=bfloat16,warmup_steps=0,stream=rgb"
        request = RunRequest(
            folder, "custom", "all_keras", "question_guided_base", hparams, small_data
        )
        train(request, Schedule(False, steps))
        return read_checkpoint(Run.open(folder).checkpoints.path(steps)).weights

    with registered(AllKeras):
        whole = weights_after(tmp_path / "whole", 4)
        weights_after(tmp_path / "run", 2)
        np.testing.assert_equal(weights_after(tmp_path / "run", 4), whole)
        assert (whole["guided_summary/sequential_1/norm/gamma"] != 1).all()
        export(Run.open(tmp_path / "run"), tmp_path / "export")
        live, stored = (
            t2t_avsd.load(tmp_path / name).open(np.eye(5)).ask("a b") for name in ("run", "export")
        )
    assert live.tokens == stored.tokens and live.score == pytest.approx(stored.score, abs=1e-4)


def test_training_leaves_no_graph_or_weight_behind(small_data, tmp_path, monkeypatch):
    held, one_pass = [], Learner._one_pass

    def watched(self, shares, loss_scale, stop, unfinished):
        weight = self._model.weights[0].value
        held.extend(map(weakref.ref, [tf.compat.v1.get_default_graph(), weight]))
        return one_pass(self, shares, loss_scale, stop, unfinished)

    monkeypatch.setattr(Learner, "_one_pass", watched)
    names = "custom", "question_guided", "question_guided_tiny"
    train(RunRequest(tmp_path, *names, "use_history=false", small_data), Schedule(False, 1))
    gc.collect()
    assert [reference() for reference in held] == [None, None]
