import pytest
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.contract import check_model
from t2t_avsd.hparams.question_guided import question_guided_tiny
from t2t_avsd.models.question_guided import QuestionGuided
from tests.samples import BUILT_IN_MODELS, registered, small_settings

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
def test_every_model_keeps_the_contract(name, request):
    if not name.startswith("question_guided"):  # Those three have every kernel between them.
        request.getfixturevalue("graphs_as_traced")
    check_model(name, *small_settings(f"{name}_base", "hidden_size=16,dropout=0.05"))


def test_no_built_in_model_is_left_out():
    own = [n for n in registry.models.names() if registry.models[n].__module__.startswith("t2t_")]
    assert own == BUILT_IN_MODELS


def test_a_model_that_reads_its_batch_mates_fails_it():
    class Nosy(QuestionGuided):
        def encode_video(self, features):
            video = super().encode_video(features)["rgb"]
            return {"rgb": video._replace(frames=video.frames - tf.reduce_sum(video.frames, 0))}

    with registered(Nosy), pytest.raises(AssertionError, match="its batch mates"):
        check_model("nosy", question_guided_tiny().replace(hidden_size=8, use_history=False))
