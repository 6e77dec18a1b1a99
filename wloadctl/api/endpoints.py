"""Makes an endpoint of each route that the contract declares."""

import re
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Body, Header, Path, Query, Request
from pydantic import BaseModel, ConfigDict, create_model

from wloadctl.api.answers import PROBLEMS, Answer
from wloadctl.api.callers import ApiCaller, at_least
from wloadctl.api.lazy import lazy_route
from wloadctl.api.schemas import annotation_for
from wloadctl.contract import request as contract
from wloadctl.contract.catalogue import REQUESTS
from wloadctl.contract.fields import Key
from wloadctl.contract.routes import PREFIX, PagedBackwards, PagedByName, Route
from wloadctl.contract.validation import without_none
from wloadctl.errors import InvalidRequest

USUAL_PAGE = 100

_Limit = Annotated[int, Query(ge=1, le=1000, description="How many at most. A `Link` header names the next page.")]
_After = Annotated[str, Query(description="Only those whose name sorts after this.")]


def served_router() -> APIRouter:
    """Makes all endpoints, to answer requests."""
    return APIRouter(routes=[lazy_route(each.path, each.methods, each.add_to) for each in _endpoints()])


def described_router() -> APIRouter:
    """Makes all endpoints with the models of their results, which take megabytes and only the description needs."""
    router = APIRouter(responses=PROBLEMS)
    for endpoint in _endpoints():
        endpoint.add_to(router, with_result=True)
    return router


def _endpoints() -> list["_Endpoint"]:
    bodies: dict[str, type[BaseModel]] = {}
    return [_Endpoint(kind, route, bodies) for kind in REQUESTS.values() for route in kind.routes]


class _Endpoint:
    def __init__(self, kind: type[contract.Request[Any]], route: Route, bodies: dict[str, type[BaseModel]]) -> None:
        """`bodies` has the models made so far, by name, since several routes may share one."""
        self._kind, self._route, self._bodies = kind, route, bodies
        self._in_path: list[str] = re.findall(r"\{(\w+)\}", route.path)
        self.path, self.methods = PREFIX + route.path, [route.method]

    def add_to(self, router: APIRouter, with_result: bool = False) -> None:
        route, operation = self._route, self._kind.operation
        result = annotation_for(operation.result) if with_result else None
        nothing_made = {"model": result, "description": "Nothing was made: a dry run, or a repeated request."}
        subject = route.path.split("/")[1]
        router.add_api_route(
            self.path,
            self._function(),
            methods=self.methods,
            name=route.id,
            description=route.help or operation.help,
            tags=[subject if subject in ("runs", "plans") else "site"],
            status_code=201 if route.creates else 200,
            response_model=result,
            responses={200: nothing_made} if route.creates and "dry_run" in route.takes else {},
        )

    def _function(self) -> Callable[..., Any]:
        """Returns a function with the signature from which FastAPI learns the parameters."""

        async def endpoint(**given: Any) -> Answer:
            return await self._answer(**given)

        parameters = [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for name, (annotation, default) in self._parameters().items()
        ]
        vars(endpoint)["__signature__"] = Signature(parameters)
        return endpoint

    def _parameters(self) -> dict[str, tuple[Any, Any]]:
        route, operation, required = self._route, self._kind.operation, Parameter.empty
        found: dict[str, tuple[Any, Any]] = {
            "http": (Request, required),
            "caller": (Annotated[ApiCaller, at_least(route.role or operation.role)], required),
        }
        for name in self._in_path:
            found[name] = Annotated[self._field(name)[0], Path()], required
        if route.body:
            model = self._bodies[route.body] = self._bodies.get(route.body) or self._body_model(route.body)
            is_needed = any(field.is_required() for field in model.model_fields.values())
            found["body"] = Annotated[model, Body() if is_needed else Body(default_factory=model)], required
        else:
            for name in route.takes:
                annotation, default = self._field(name)
                found[name + "_" * iskeyword(name)] = (
                    Annotated[annotation, Query(alias=name)],
                    required if default is ... else default,
                )
        if isinstance(route.paging, PagedByName):
            found |= {"limit": (_Limit, USUAL_PAGE), "after": (_After, "")}
        elif route.paging:
            found["limit"] = _Limit, min(self._kind.fields["limit"].default, USUAL_PAGE)
        if issubclass(self._kind, contract.Command):
            found["idempotency_key"] = Annotated[annotation_for(Key | None), Header()], None
        return found

    def _field(self, name: str) -> tuple[Any, Any]:
        """Returns the type and the default, or `...`, of the field that goes by this name over HTTP."""
        kind, default = self._kind.fields[self._route.aliases.get(name, name)]
        if name in self._route.requires or name in self._in_path:
            return annotation_for(without_none(kind)), ...
        if isinstance(default, tuple | Mapping):
            default = [] if isinstance(default, tuple) else {}
        return annotation_for(kind), ... if default is contract.REQUIRED else default

    def _body_model(self, name: str) -> type[BaseModel]:
        fields: dict[str, Any] = {each: self._field(each) for each in self._route.takes}
        return create_model(name, __config__=ConfigDict(extra="forbid", strict=True), **fields)

    async def _answer(
        self,
        http: Request,
        caller: ApiCaller,
        body: BaseModel | None = None,
        idempotency_key: str | None = None,
        **given: Any,
    ) -> Answer:
        route = self._route
        given = {name.removesuffix("_"): value for name, value in given.items()} | dict(body or {})
        own = {name: given.pop(name) for name in ("after", "limit")} if isinstance(route.paging, PagedByName) else {}
        arguments = {route.aliases.get(name, name): value for name, value in given.items()} | dict(route.fixed)
        if idempotency_key is not None:
            arguments["request_key"] = idempotency_key
        try:
            result = await caller.call(self._kind(**arguments))
        except InvalidRequest as problem:
            raise InvalidRequest(f"{self._place_of(problem.field)}: {problem}") from None
        match route.paging:
            case PagedByName(key):
                page = sorted((each for each in result if each[key] > own["after"]), key=lambda each: each[key])
                return _paged(http, page[: own["limit"]], own["limit"], "after", key, -1)
            case PagedBackwards(key, oldest):
                return _paged(http, result, given["limit"], "before", key, oldest)
        if route.creates and not given.get("dry_run") and not result.get("repeated"):
            return Answer(result, 201, {"location": quote(PREFIX + route.creates.format_map(result))})
        return Answer(result)

    def _place_of(self, field: str) -> str:
        """Says where in the HTTP request a field came from."""
        if field == "request_key":
            return "header.idempotency-key"
        name = next((name for name, behind in self._route.aliases.items() if behind == field), field)
        return f"{'path' if name in self._in_path else 'body' if self._route.body else 'query'}.{name}"


def _paged(http: Request, page: list[Any], limit: int, parameter: str, key: str, index: int) -> Answer:
    """Answers with a page. A full one links to the next, by that key of its item at that index."""
    if len(page) < limit:
        return Answer(page)
    query = urlencode({**http.query_params, parameter: page[index][key]})
    return Answer(page, headers={"link": f'<{quote(http.scope["path"])}?{query}>; rel="next"'})
