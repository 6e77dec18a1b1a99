"""What a method does: it makes a request of its arguments, sends that, and makes objects of the answer."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from inspect import Parameter
from typing import Any

from wloadctl.client import Transport
from wloadctl.client.sending import with_files
from wloadctl.contract.fields import Limit
from wloadctl.contract.validation import check, validate
from wloadctl.library.arguments import to_json
from wloadctl.library.catalogue import Method
from wloadctl.results.classes import from_json


class Sender:
    _new_transport: Callable[[], Transport]  # each request has its own, so threads may share a client


def function_for(method: Method) -> Callable[..., Any]:
    signature = method.signature

    def function(self: Sender, *arguments: object, **named: object) -> Any:
        try:
            given = signature.bind(*arguments, **named).arguments
        except TypeError as mistake:
            raise TypeError(f"{method.name}(): {mistake}") from None
        fields = {name: to_json(method.fields[name].kind, value) for name, value in given.items()}
        if not method.pager:
            return from_json(method.kind.operation.result, _ask(self, method, fields, {}))
        if (limit := fields.pop("limit", None)) is not None:
            check("limit", limit, Limit)
        items = method.pager.items(partial(_ask, self, method, fields), limit)
        return map(partial(from_json, method.pager.item), items)

    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *signature.parameters.values()]
    function.__name__, function.__qualname__, function.__doc__ = method.name, f"Client.{method.name}", method.docstring
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    return function


def _ask(client: Sender, method: Method, fields: Mapping[str, Any], cursor: Mapping[str, Any]) -> Any:
    values = {**fields, **cursor, **method.fixed}
    folder = values.pop("folder", None) if method.takes_folder else None
    if "key" in values:
        values["request_key"] = values.pop("key")
    validate(request := method.kind(**values))
    with closing(client._new_transport()) as transport:
        return transport.ask(with_files(transport, request, folder))
