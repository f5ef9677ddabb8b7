import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.models.kernels.recurrence import compiled_lstm, fused_lstm, keras_rnn, ragged_lstm
from t2t_avsd.sequences import Sequences


@pytest.mark.parametrize("lengths", [[1], [128], [129], [3, 9, 1, 9, 4]])
def test_the_kernels_agree_on_rows_that_share_items(lengths):
    rng = np.random.default_rng(0)
    lstm = keras.layers.LSTM(4, return_sequences=True, return_state=True)
    lstm.build((None, None, 3))
    lstm.set_weights([rng.normal(size=weight.shape) for weight in lstm.weights])
    inputs = Sequences(
        tf.constant(rng.normal(size=(6, 3)), tf.float32),
        tf.constant(rng.integers(6, size=(len(lengths), 131)), tf.int32),
        tf.constant(lengths),
    )
    expected = keras_rnn(lstm, inputs)
    results = [fused_lstm(lstm, inputs), ragged_lstm(lstm, inputs, tf.float32)]
    if len(lengths) == 1:
        results.append(compiled_lstm(lstm, inputs))
    for result in results:
        np.testing.assert_allclose(result.hidden.flat(), expected.hidden.flat(), atol=1e-5)
        np.testing.assert_allclose(result.last_cell, expected.last_cell, atol=1e-5)
