"""How results and refusals become responses."""

import json
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from wloadctl.errors import Forbidden, InvalidRequest, NotFound, Refusal, Unavailable

MOST_ERRORS = 5  # told of one request that does not fit the description

_STATUSES: dict[type[Refusal], int] = {Forbidden: 403, NotFound: 404, InvalidRequest: 422, Unavailable: 503}
_CODES = {401: "unauthenticated", 413: "too_large", 500: "fault"} | {n: kind.code for kind, n in _STATUSES.items()}

# Not a model: FastAPI would keep a validator for each status of each route, which is megabytes.
_PROBLEM = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "code": {"type": "string"}},
    "required": ["error", "code"],
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"description": words, "content": {"application/json": {"schema": _PROBLEM}}}
    for status, words in {
        400: "The question makes no sense, or the Host header is not ours.",
        401: "No valid token or session.",
        403: "The role is too low, or the request came from another site.",
        404: "No such plan, run, node, attempt, variable or token.",
        409: "Refused: it makes no sense in this state, or its key has been used. Nothing was changed.",
        413: "The request is too large.",
        422: "The request does not fit this description.",
        503: "The daemon is a standby, cannot use its store, or has stopped. Only with the code `disconnected` may "
        "something have been changed.",
    }.items()
}


class Answer(JSONResponse):
    """Results are plain JSON values already, so FastAPI's walk over them, on the engine's own loop, is spared."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


class Problem(NamedTuple):
    """A refusal as HTTP tells it."""

    status: int
    text: str
    code: str

    @classmethod
    def of_status(cls, status: int, text: str) -> "Problem":
        return cls(status, text, _CODES.get(status, Refusal.code))


def problem_of(request: Request, error: Exception) -> Problem:
    if isinstance(error, HTTPException):
        return Problem.of_status(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        errors = error.errors()
        texts = [f"{'.'.join(map(str, each['loc']))[:200]}: {each['msg']}" for each in errors[:MOST_ERRORS]]
        if len(errors) > MOST_ERRORS:
            texts.append(f"and {len(errors) - MOST_ERRORS} more")
        return Problem.of_status(422, "; ".join(texts))
    assert isinstance(error, Refusal)
    usual = 400 if request.method == "GET" else 409
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), usual)
    return Problem(status, str(error), error.code)
