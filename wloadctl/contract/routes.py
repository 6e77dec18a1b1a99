"""How a request is reached over HTTP. The API and its description are made from these declarations."""

from collections.abc import Mapping
from typing import NamedTuple

from wloadctl.contract.fields import NOTHING
from wloadctl.contract.roles import Role

PREFIX = "/api/v1"
OF_COMMANDS = "/api/command-line"  # where the command line sends requests by their wire names; not for other programs
TO_PROVIDER, BACK_FROM_PROVIDER = "/signin/provider", "/signin/callback"
LOGIN_ADDRESS, LOGIN_TOKEN = f"{OF_COMMANDS}-login", f"{OF_COMMANDS}-login/token"  # for `wloadctl login` alone
DATES = {"from": "first", "to": "last"}  # the aliases of a range of dates


class PagedByName(NamedTuple):
    """The API sorts the whole list by this key, and cuts it by its own parameters `after` and `limit`."""

    key: str


class PagedBackwards(NamedTuple):
    """The request has `limit` and `before`. The next page is before this key of the item at the index `oldest`."""

    key: str
    oldest: int = -1


class Route(NamedTuple):
    """One address of a request. A caller can give only the fields that are in the path or in `takes`."""

    method: str
    path: str  # below PREFIX; a part in braces is a field
    id: str  # the operation id in the description, which never changes
    takes: tuple[str, ...] = ()  # fields in the JSON body if there is one, and otherwise in the query
    body: str | None = None  # the name of the body's schema in the description, which never changes
    requires: tuple[str, ...] = ()  # those of `takes` that must be given here, though the request has a default
    aliases: Mapping[str, str] = NOTHING  # the field behind each name that differs over HTTP
    fixed: Mapping[str, object] = NOTHING  # fields that this route sets itself
    role: Role | None = None  # if it is higher than the request's
    help: str | None = None  # if it differs from the request's
    field_help: Mapping[str, str] = NOTHING  # likewise, by field
    paging: PagedByName | PagedBackwards | None = None
    creates: str | None = None  # it answers 201, with this path as the Location, filled in from the result
