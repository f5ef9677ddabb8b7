"""TensorFlow Serving's JSON for tensors, in row form and in column form.

https://www.tensorflow.org/tfx/serving/api_rest#predict_api
"""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pydantic_core
import tensorflow as tf

from t2t_avsd.errors import UserError

Arrays = dict[str, np.ndarray]  # Text is `str`, in arrays of objects.
Specs = Mapping[str, tf.TensorSpec]


class Prediction(NamedTuple):
    signature: str
    inputs: Arrays
    in_rows: bool

    def reply(self, outputs: Arrays) -> dict[str, Any]:
        """In the request's own form. Every signature has several outputs, so all are named."""
        columns = {name: array.tolist() for name, array in outputs.items()}
        if not self.in_rows:
            return {"outputs": columns}
        rows = zip(*columns.values(), strict=True)
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def parse(body: bytes, signatures: Mapping[str, Specs], max_rows: int) -> Prediction:
    try:
        request = pydantic_core.from_json(body)
    except ValueError as error:
        raise UserError(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise UserError("The body must be an object with either 'instances' or 'inputs'.")
    signature = request.get("signature_name", "")
    signature = "serving_default" if signature == "" else signature
    if not isinstance(signature, str) or signature not in signatures:
        raise UserError(f"signature_name must be one of {', '.join(sorted(signatures))}.")

    specs = signatures[signature]
    names = ", ".join(sorted(specs))
    if in_rows := "instances" in request:
        rows = request["instances"]
        if not isinstance(rows, list) or not all(
            isinstance(row, dict) and row.keys() == specs.keys() for row in rows
        ):
            raise UserError(f"'instances' must be a list of objects, each with exactly {names}.")
        columns = {name: [row[name] for row in rows] for name in specs}
    else:
        columns = request["inputs"]  # TensorFlow Serving passes over extra names in this form.
        if not isinstance(columns, dict) or not columns.keys() >= specs.keys():
            raise UserError(f"'inputs' must be an object with {names}.")

    sizes = {len(columns[name]) if isinstance(columns[name], list) else 0 for name in specs}
    if len(sizes) > 1 or not 0 < max(sizes) <= max_rows:
        raise UserError(f"Each input must be a list of the same number of rows, 1 to {max_rows}.")
    inputs = {name: _array(name, columns[name], spec) for name, spec in specs.items()}
    return Prediction(signature, inputs, in_rows)


def _array(name: str, nested: list[Any], spec: tf.TensorSpec) -> np.ndarray:
    try:
        values = np.array(nested, object)
        if not spec.shape.is_compatible_with(values.shape):
            raise ValueError
        if spec.dtype == tf.string:
            return np.array([_text(value) for value in values.flat], object).reshape(values.shape)
        if not set(map(type, values.flat)) <= ({int, float} if spec.dtype.is_floating else {int}):
            raise ValueError
        with np.errstate(over="ignore"):  # What overflows is reported below.
            array = values.astype(spec.dtype.as_numpy_dtype)
    except ValueError, OverflowError:
        shape = ", ".join(str(size or "any") for size in spec.shape)
        raise UserError(
            f"{name} must be {spec.dtype.name} values of shape [{shape}], padded to one length."
        ) from None
    if not np.isfinite(array).all():
        raise UserError(f"{name} holds NaN or infinity.")
    return array


def _text(value: object) -> str:
    match value:
        case str():
            return value
        case {"b64": str(encoded), **others} if not others:
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True).decode()
    raise ValueError
