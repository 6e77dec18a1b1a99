"""A log by its lines, for the monitor's reader. They are numbered as `grep` numbers them."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Ordinal, RunName
from wloadctl.contract.nodes import LogStateJson
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role


class LineJson(TypedDict):
    number: int
    text: str


class LinesJson(LogStateJson):
    lines: list[LineJson]
    line_count: Annotated[int, About("Of the whole log. A search does not count them.")] | None
    next_line: Annotated[int, About("Where to go on, unless the end has been reached.")] | None


class ReadLines(Query[LinesJson], name="lines", role=Role.VIEWER, by_plan=True):
    """Get lines of a log from `start` on, or its last ones. With `find`, get only those that have that text."""

    run: RunName
    job: str
    attempt: Ordinal | None = None
    start: Ordinal | None = None
    find: Annotated[str, About(most=1000)] = ""
    limit: Annotated[int, About("How many at most.", least=1, most=1000)] = 500

    is_internal = True
