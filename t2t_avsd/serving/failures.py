"""Turns an exception into an error reply, in the shape that its route's clients expect."""

from collections.abc import Mapping
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from t2t_avsd.asking.remote import ReaderError
from t2t_avsd.errors import UserError
from t2t_avsd.serving.bodies import json_response

CHAT_PATH, MODELS_PATH = "/v1/chat/completions", "/v1/models"
EXPECTED = (UserError, HTTPException, ValidationError, RequestValidationError, ClientDisconnect)
_LONGEST_MESSAGE = 1000  # One may quote the request.


class RequestError(HTTPException):
    """`param` and `code` are OpenAI's: the field at fault, and a name that programs can test."""

    def __init__(
        self,
        status: int,
        message: str,
        headers: Mapping[str, str] | None = None,
        *,
        param: str | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(status, message[:_LONGEST_MESSAGE], headers)
        self.param, self.code = param and param[:_LONGEST_MESSAGE], code

    @classmethod
    def of(cls, error: Exception) -> RequestError:
        match error:
            case RequestError():
                return error
            case HTTPException():
                return cls(error.status_code, error.detail, error.headers)
            case ValidationError() | RequestValidationError():
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                return cls(400, f"{place or 'The body'}: {first['msg']}.", param=place or None)
            case ReaderError():  # It has had its retries, and OpenAI's clients would add theirs.
                return cls(502, str(error), {"X-Should-Retry": "false"})
            case UserError() | ClientDisconnect():
                return cls(400, str(error))
        return cls(500, "The server failed. Its log has the cause.")

    def body(self, path: str) -> dict[str, Any]:
        """OpenAI's shape on its two routes, and TensorFlow Serving's on all others."""
        if path not in (CHAT_PATH, MODELS_PATH):
            return {"error": self.detail}
        kind = "server_error" if self.status_code >= 500 else "invalid_request_error"
        fields = {"message": self.detail, "type": kind, "param": self.param, "code": self.code}
        return {"error": fields}

    def response(self, path: str) -> Response:
        return json_response(self.body(path), self.status_code, self.headers)
