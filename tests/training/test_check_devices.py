import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# The second CPU stands in for a GPU. Logical devices must be made before TensorFlow starts.
PROGRAM = """
import tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from t2t_avsd.data.batching import collate, is_decoded
from tests.training.on_device import answer_scores
from tests.samples import examples, small_model
model = small_model("use_history=false")
scores = answer_scores(model, collate(examples(), is_decoded), "CPU:1")
print(scores.shape[0], scores.backing_device)
"""


def test_answers_are_computed_on_the_device_that_is_checked(pytestconfig):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=pytestconfig.rootpath)
    turns, device = output.decode().split()
    assert turns == "8" and device.endswith("CPU:1")
