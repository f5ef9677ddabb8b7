"""Answers that are computed on one device, for comparing it with another."""

import tensorflow as tf

from t2t_avsd.data.batching import Batch, batch_spec
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.modeling.model import Model


def answer_scores(model: Model, batch: Batch, device: str) -> tf.Tensor:
    """[turns]. `tf.device` holds in this thread alone, so `answer_all` would escape it."""
    answerer = Answerer(model, DecodeHParams(max_length=8))

    @tf.function(input_signature=[batch_spec(model.streams)], autograph=False)
    def best_scores(batch: Batch) -> tf.Tensor:
        return answerer.answer(model.encode_video(batch.features), batch.turns).score[:, 0]

    with tf.device(device):
        return best_scores(batch)
