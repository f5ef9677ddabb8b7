"""Checks that run inside a graph, and so inside an export, and reach Python as a `UserError`."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from t2t_avsd.errors import UserError


def checked(tensor: tf.Tensor, holds: tf.Tensor, message: str) -> tf.Tensor:
    """`tensor`, once the scalar `holds` has been found true."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[message], summarize=1)]):
        return tf.identity(tensor)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if found := re.search(r"assertion failed: \[(.*?)\]", error.message):
            raise UserError(found[1].replace("\\'", "'")) from None
        raise
