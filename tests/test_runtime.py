import json
import os
import subprocess
import sys

PROGRAM = """
import json, os, sys, t2t_avsd
t2t_avsd.load(sys.argv[1])
import tensorflow as tf
changed = [name for name in os.environ if name.startswith(("TF_", "OMP_"))]
print(json.dumps([changed, tf.config.threading.get_intra_op_parallelism_threads()]))
"""


def test_loading_is_quiet_and_leaves_nothing_for_later_training_to_inherit(toy_export):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", PROGRAM, toy_export]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stderr == ""
    assert json.loads(result.stdout) == [[], 0]
