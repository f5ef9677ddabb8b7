"""Hand-written gradients, which are attached while a loss is traced and at no other time.

Elsewhere they would only slow the trace, and leave nodes in an export that its loader warns about.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

_ATTACHED = contextvars.ContextVar("hand-written gradients", default=False)


@contextlib.contextmanager
def attached() -> Iterator[None]:
    token = _ATTACHED.set(True)
    try:
        yield
    finally:
        _ATTACHED.reset(token)


def are_attached() -> bool:
    return _ATTACHED.get()


def custom(function: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """`tf.custom_gradient`, for a function that is defined where it is called."""
    if are_attached():
        return tf.custom_gradient(function)
    return lambda *arguments: function(*arguments)[0]
