"""How results, pages of lists and refusals become responses."""

import json
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Query, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from wloadctl.errors import NotFound, Unavailable
from wloadctl.reports.context import Json

LARGEST = 2**31 - 1  # that a column of the store holds

Limit = Annotated[int, Query(ge=1, le=1000, description="How many at most. A `Link` header names the next page.")]
Before = Annotated[int, Query(ge=1, le=LARGEST, description="Only those with a lower number.")]
After = Annotated[str, Query(description="Only those whose name sorts after this.")]
Offset = Annotated[int, Query(ge=0, le=LARGEST, description="How many to leave out.")]


class Answer(JSONResponse):
    """Results are plain JSON values already, so FastAPI's walk over them, on the engine's own loop, is spared."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def paged(request: Request, found: list[Json], limit: int, cursor: Callable[[list[Json]], Json]) -> Answer:
    """`cursor` gives the parameters that ask for what follows a full page."""
    if len(found) < limit:
        return Answer(found)
    query = urlencode({**request.query_params, **cursor(found)})
    return Answer(found, headers={"link": f'<{quote(request.scope["path"])}?{query}>; rel="next"'})


def paged_by_name(request: Request, found: list[Json], key: str, after: str, limit: int) -> Answer:
    chosen = sorted((each for each in found if each[key] > after), key=lambda each: each[key])[:limit]
    return paged(request, chosen, limit, lambda page: {"after": page[-1][key]})


def status_and_text(request: Request, problem: Exception) -> tuple[int, str]:
    match problem:
        case HTTPException():
            return problem.status_code, problem.detail
        case RequestValidationError():
            errors = problem.errors()[:5]
            return 422, "; ".join(f"{'.'.join(map(str, each['loc']))[:200]}: {each['msg']}" for each in errors)
        case NotFound():
            return 404, str(problem)
        case Unavailable():
            return 503, str(problem)
    return 400 if request.method == "GET" else 409, str(problem)
