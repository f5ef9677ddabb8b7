"""One training step, on any number of replicas: sum the gradients, clip the sum, and update."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from t2t_avsd.data.batching import Batch, batch_spec
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.model import Model
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.optimizer import Adam, clipped_mean


class Share(NamedTuple):
    """One replica's part of one pass."""

    batch: Batch
    weight: tf.Tensor  # 1, or 0 where the batch only stands in for an empty share.
    seed: tf.Tensor  # [2], for dropout.


class Totals(NamedTuple):
    """Sums over tokens, so that they add up exactly across replicas and passes."""

    gradients: list[tf.Tensor]  # Times the loss scale.
    loss: tf.Tensor
    tokens: tf.Tensor
    turns: tf.Tensor
    stop_requests: tf.Tensor  # It rides along so that all workers stop at the same step.
    unfinished: tf.Tensor  # The replicas whose workers have another pass to make.


class Learner:
    """`model` was made in the scope of the cluster's strategy."""

    def __init__(self, model: Model, cluster: Cluster) -> None:
        self._model, self._cluster = model, cluster
        self._weights = {name: w.value for name, w in model.named_weights().items() if w.trainable}
        self.optimizer = Adam(self._weights, model.hparams, cluster.strategy)

        number = tf.TensorSpec([])
        share = Share(batch_spec(model.streams), number, tf.TensorSpec([2], tf.int64))
        totals = Totals([tf.TensorSpec(w.shape) for w in self._weights.values()], *[number] * 5)
        shares = [share] * len(cluster.devices)
        self.one_pass = tf.function(self._one_pass, [shares, *[number] * 3], autograph=False)
        self._update = tf.function(self._clip_and_update, [totals, *[number] * 3], autograph=False)

    def totals(self, passes: Iterable[Sequence[Share]], loss_scale: float, stop: bool) -> Totals:
        """Over every pass, each of which has a share for each of this worker's replicas."""
        flags = tf.constant(loss_scale, tf.float32), tf.constant(float(stop))
        totals: Any = None
        for shares, following in itertools.pairwise(itertools.chain(passes, [()])):
            last = self.one_pass(shares, *flags, tf.constant(float(bool(following))))
            totals = last if totals is None else tf.nest.map_structure(tf.add, totals, last)
        while last.unfinished:  # Another worker has more passes, and each sum needs us all.
            idle = [share._replace(weight=tf.constant(0.0)) for share in shares]
            last = self.one_pass(idle, *flags, tf.constant(0.0))
            totals = tf.nest.map_structure(tf.add, totals, last)
        return totals._replace(unfinished=last.unfinished)

    def update(self, totals: Totals, loss_scale: float, rate: float, step: int) -> bool:
        """Makes update number `step`, from 1. If a gradient is not finite, it changes nothing."""
        numbers = (tf.constant(number, tf.float32) for number in (loss_scale, rate, step))
        return bool(self._update(totals, *numbers))

    def _one_pass(
        self, shares: list[Share], loss_scale: tf.Tensor, stop: tf.Tensor, unfinished: tf.Tensor
    ) -> Totals:
        def on_replica(share: Share) -> Totals:
            with tf.GradientTape() as tape:
                loss, tokens = self._model.loss(share.batch, share.seed)
                scaled = loss * (share.weight * loss_scale)
            gradients = tape.gradient(scaled, list(self._weights.values()))
            self._refuse_untrained(gradients, tape.watched_variables())
            turns = tf.cast(tf.size(share.batch.answer), tf.float32)
            loss, tokens, turns = (share.weight * number for number in (loss, tokens, turns))
            dense = list(map(tf.convert_to_tensor, gradients))
            totals = Totals(dense, loss, tokens, turns, stop, unfinished)
            totals = tf.nest.map_structure(tf.identity, totals)  # Puts each on this replica.
            return tf.distribute.get_replica_context().all_reduce("SUM", totals)

        strategy = self._cluster.strategy
        totals = strategy.run(on_replica, [self._cluster.distribute(shares)])
        return strategy.experimental_local_results(totals)[0]

    def _refuse_untrained(self, gradients: Sequence[Any], used: Iterable[tf.Variable]) -> None:
        pairs = zip(self._weights, gradients, strict=True)
        if idle := [name for name, gradient in pairs if gradient is None]:
            raise UserError(
                f"The loss gives no gradient to {', '.join(idle)}, which would never be trained. "
                "Use that layer in the loss, remove it, or set its `trainable` to False."
            )
        held, copies = (
            [v.value for v in self._model.variables],
            self._cluster.strategy.experimental_local_results,
        )
        known = {id(copy) for variable in held for copy in (variable, *copies(variable))}
        if stray := [
            variable.name.removesuffix(":0") for variable in used if id(variable) not in known
        ]:
            raise UserError(
                f"The loss uses {', '.join(stray)}, which Keras does not count among the model's "
                "weights, and so would be neither trained nor saved. Make it with `add_weight`, "
                "in a layer that is an attribute of the model or of another layer."
            )

    def _clip_and_update(
        self, totals: Totals, loss_scale: tf.Tensor, rate: tf.Tensor, step: tf.Tensor
    ) -> tf.Tensor:
        max_norm = self._model.hparams.clip_grad_norm
        gradients, norm = clipped_mean(totals.gradients, totals.tokens * loss_scale, max_norm)
        is_finite = tf.math.is_finite(norm + totals.loss)

        def update() -> None:
            self.optimizer.update(gradients, rate, step)
            for weight in self._model.trainable_weights:
                if weight.constraint:
                    weight.assign(weight.constraint(weight.value))

        tf.cond(is_finite, update, lambda: None)
        return is_finite
