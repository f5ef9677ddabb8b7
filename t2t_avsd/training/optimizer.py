"""Section 4.2's optimiser: Adam, on gradients clipped by their global norm."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from t2t_avsd.modeling.hparams import Recipe


def learning_rate(recipe: Recipe, step: int, epochs: float) -> float:
    """For the update that follows `step` steps, which made `epochs` passes over the data."""
    rate = recipe.learning_rate
    if step < recipe.warmup_steps:
        rate *= 0.01 ** (1 - step / recipe.warmup_steps)  # Tensor2Tensor's, from 1%.
    if recipe.learning_rate_decay == "linear":
        rate *= 1 - epochs / recipe.train_epochs
    return rate


def clipped_mean(
    sums: Sequence[tf.Tensor], count: tf.Tensor, max_norm: float
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """`sums / count`, scaled down to a global norm of at most `max_norm`, and the norm before."""
    norm = tf.linalg.global_norm(sums) / count
    factor = (max_norm / tf.maximum(norm, max_norm) if max_norm else 1.0) / count
    return [total * factor for total in sums], norm


class Adam:
    """Tensor2Tensor's Adam: one fused op for each weight, where Keras's takes a dozen passes."""

    def __init__(
        self, weights: Mapping[str, tf.Variable], recipe: Recipe, strategy: tf.distribute.Strategy
    ) -> None:
        self._weights, self._recipe, self._strategy = weights, recipe, strategy
        with strategy.scope():
            self._moments = {
                f"{moment}/{name}": tf.Variable(tf.zeros(weight.shape), trainable=False)
                for name, weight in weights.items()
                for moment in ("mean", "square")
            }

    def update(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, step: tf.Tensor) -> None:
        """Update number `step`, from 1, of each of this worker's copies of the weights."""
        beta1, beta2 = self._recipe.adam_beta1, self._recipe.adam_beta2
        for (name, weight), gradient in zip(self._weights.items(), gradients, strict=True):
            mirrored = (weight, self._moments[f"mean/{name}"], self._moments[f"square/{name}"])
            copies = map(self._strategy.experimental_local_results, mirrored)
            for variable, mean, square in zip(*copies, strict=True):
                with tf.device(variable.device):
                    tf.raw_ops.ResourceApplyAdam(
                        var=variable.handle,
                        m=mean.handle,
                        v=square.handle,
                        beta1_power=beta1**step,
                        beta2_power=beta2**step,
                        lr=rate,
                        beta1=beta1,
                        beta2=beta2,
                        epsilon=self._recipe.adam_epsilon,
                        grad=gradient,
                    )

    def read_state(self) -> dict[str, np.ndarray]:
        return {name: moment.numpy() for name, moment in self._moments.items()}

    def write_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, moment in self._moments.items():
            moment.assign(state[name])
