"""The GPUs here are fakes, which refuse what TensorFlow's context refuses."""

import pytest
import tensorflow as tf

from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.errors import UserError
from t2t_avsd.modeling import hardware
from t2t_avsd.runs.run import Run
from t2t_avsd.training.learner import Learner

tf32_is_on = tf.config.experimental.tensor_float_32_execution_enabled


class FakeGpus:
    def __init__(self):
        self.visible, self.growing, self.started = ["a", "b", "c"], [], False

    def show(self, devices, kind):
        if self.started and devices != self.visible:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        self.visible = devices

    def grow(self, device, enable):
        if self.started and device not in self.growing:
            raise RuntimeError("Physical devices cannot be modified after being initialized")
        self.growing += [device] * enable


@pytest.fixture
def gpus(monkeypatch):
    fake = FakeGpus()
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: fake.visible)
    monkeypatch.setattr(tf.config, "set_visible_devices", fake.show)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", fake.grow)
    return fake


@pytest.mark.parametrize("asked, used", [(None, "a"), (0, ""), (2, "ab"), (3, "abc")])
def test_every_gpu_in_use_takes_memory_as_it_needs_it(gpus, asked, used):
    assert hardware.use_gpus(asked) == len(used)
    assert gpus.visible == gpus.growing == list(used)


def test_a_program_that_has_started_tensorflow_keeps_its_gpus(gpus):
    gpus.started = True
    assert hardware.use_gpus(None) == hardware.use_gpus(3) == 3
    with pytest.raises(UserError, match="already started on 3 GPUs"):
        hardware.use_gpus(1)


def test_choosing_a_compute_leaves_tf32_alone(gpus):
    with hardware.tensor_float_32(allowed=True):
        assert hardware.inference_compute("float32").kernels == "gpu"
        assert tf32_is_on()


@pytest.mark.parametrize("precision, trains_in_tf32", [("bfloat16", True), ("float32", False)])
def test_validation_is_exact_and_training_keeps_its_own_precision(
    train_bigram, monkeypatch, tmp_path, precision, trains_in_tf32
):
    seen = []

    def spy(owner, name):
        method = getattr(owner, name)

        def recording(*arguments):
            seen.append((name, tf32_is_on()))
            return method(*arguments)

        monkeypatch.setattr(owner, name, recording)

    spy(Learner, "update")
    spy(Answerer, "answer_all")
    with hardware.tensor_float_32(allowed=True):
        options = {"train_steps": 2, "local_eval_frequency": 1, "validate": True}
        train_bigram(hparams=f"precision={precision}", **options)
        assert seen == [("update", trains_in_tf32), ("answer_all", False)] * 2
        assert tf32_is_on()
        Run.open(tmp_path / "run").answerer()
        assert not tf32_is_on()
