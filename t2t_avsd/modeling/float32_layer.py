"""The base of our layers and models, inside which any Keras layer works as it does elsewhere."""

import collections
import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import keras
import tensorflow as tf
from keras.src.backend.common import global_state

# "cpu" is "portable" with some help from XLA. "gpu" leaves the encoders' LSTMs to Keras, and so to
# cuDNN. "plain" runs the decoder's own layers too.
type Kernels = Literal["cpu", "portable", "gpu", "plain"]


class Compute(NamedTuple):
    """How a model does its arithmetic. No choice here changes its weights' names or meaning."""

    policy: str = "float32"  # A Keras dtype policy.
    kernels: Kernels = "cpu"


_KERNELS = contextvars.ContextVar[Kernels]("the kernels of new layers", default="cpu")
_NAME_COUNTS = "object_name_uids"


@contextlib.contextmanager
def making_layers(compute: Compute) -> Iterator[None]:
    """Layers made here compute so, and unnamed ones are numbered afresh: dense, dense_1...

    Keras would number them through the process, and a checkpoint would fit only its first model.
    """
    policy, counts = keras.config.dtype_policy(), global_state.get_global_attribute(_NAME_COUNTS)
    keras.config.set_dtype_policy(compute.policy)
    global_state.set_global_attribute(_NAME_COUNTS, collections.defaultdict(int))
    try:
        with _KERNELS.set(compute.kernels):
            yield
    finally:
        keras.config.set_dtype_policy(policy)
        global_state.set_global_attribute(_NAME_COUNTS, counts)


def own_path() -> keras.name_scope:
    """A layer that is built here has its name alone as its path, so moving it renames no weight."""
    return keras.name_scope("", override_parent="")


class Float32Layer(keras.layers.Layer):
    """It takes and returns float32 under any dtype policy, and gets float32 from its sublayers.

    Products are where 16 bits pay. On a CPU, other ops are slower in 16 bits than in 32.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(dtype="float32", **options)
        self.kernels = _KERNELS.get()

    def build(self, input_shape: Any) -> None:
        """Sublayers build themselves when they are first called."""

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        _adopt(self)
        with own_path():
            return super().__call__(*inputs, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            _adopt(value)
        super().__setattr__(name, value)


def _adopt(value: Any) -> None:
    """Makes the 16-bit layers within `value` return float32."""
    for part in keras.tree.flatten(value):
        if isinstance(part, Float32Layer) and not part.built:
            for name, held in list(vars(part).items()):
                if name.startswith("_"):
                    continue
                if isinstance(held, list):  # Keras overlooks a layer that was put in by its index.
                    setattr(part, name, list(held))
                else:
                    _adopt(held)
        elif isinstance(part, keras.layers.Layer) and part.compute_dtype != "float32":
            part.call = functools.partial(_widened, type(part).call, part)


def _widened(call: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    def widen(part: Any) -> Any:
        return tf.cast(part, tf.float32) if tf.is_tensor(part) and part.dtype.is_floating else part

    return tf.nest.map_structure(widen, call(*inputs, **options))
