"""Reads a list that an operation gives in pages, one page after another."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, get_args, get_origin

from wloadctl.contract.request import Request
from wloadctl.contract.routes import PagedBackwards

PAGE = 500

_Turn = Callable[[Any, Mapping[str, Any]], tuple[list[Any], dict[str, Any] | None]]


class Pager(NamedTuple):
    item: Any  # the type of what is listed
    turn: _Turn  # takes an answer and the cursor that it was asked with, and gives its items and the next cursor
    cursor_fields: tuple[str, ...] = ()  # that only it sets
    help: str = "The iterator reads on from page to page, to the end or to `limit`."

    def items(self, ask: Callable[[Mapping[str, Any]], Any], limit: int | None) -> Iterator[Any]:
        """Asks for the first page at once, so that a refusal comes from the call."""

        def pages(cursor: dict[str, Any] | None) -> Iterator[list[Any]]:
            while cursor is not None:
                page, more = self.turn(ask(cursor), cursor)
                yield page
                cursor = more and cursor | more

        found = pages({"limit": PAGE if limit is None else min(limit, PAGE)})
        return islice(chain(next(found), chain.from_iterable(found)), limit)


def pager_of(kind: type[Request[Any]]) -> Pager | None:
    """Says how the operation's list is paged, if it is."""
    result = kind.operation.result
    if "resume" in kind.fields:
        [hit] = get_args(result.__annotations__["hits"])
        return Pager(hit, _by_resume, ("resume",))
    if get_origin(result) is not list or "limit" not in kind.fields:
        return None
    [item] = get_args(result)
    if "offset" in kind.fields:
        return Pager(item, _by_offset, ("offset",))
    [paging] = {route.paging for route in kind.routes}
    assert isinstance(paging, PagedBackwards), f"{kind.__name__} has a limit, and no way to its next page"
    return Pager(
        item, partial(_backwards, paging), help="The iterator reads back from the newest, to the end or to `limit`."
    )


def _by_resume(answer: Any, cursor: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any] | None]:
    return answer["hits"], {"resume": answer["resume"]} if answer["resume"] else None


def _by_offset(page: list[Any], cursor: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any] | None]:
    return page, {"offset": cursor.get("offset", 0) + len(page)} if len(page) == cursor["limit"] else None


def _backwards(
    paging: PagedBackwards, page: list[Any], cursor: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any] | None]:
    more = {"before": page[paging.oldest][paging.key]} if len(page) == cursor["limit"] else None
    return page if paging.oldest else page[::-1], more
