"""A log by its lines."""

from wloadctl.contract.lines import LineJson, LinesJson, ReadLines
from wloadctl.contract.nodes import FindLog
from wloadctl.logs import Log
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.nodes import find_log, log_state
from wloadctl.operations.past import MOST_SEARCHED, search_log
from wloadctl.tailing import log_at


@answers(ReadLines)
def read_lines(context: AppContext, request: ReadLines) -> LinesJson:
    place = find_log(context, FindLog(run=request.run, job=request.job, attempt=request.attempt))
    growing = place["growing"]
    answer: LinesJson = {**log_state(place), "lines": [], "line_count": None if request.find else 0, "next_line": None}
    if not (log := log_at(place, context.home.secrets)):
        return answer
    if request.find:
        answer["lines"], answer["next_line"] = _matching(log, request, growing=growing)
        return answer
    lines, count = log.lines(request.start, request.limit, growing=growing)
    answer["lines"], answer["line_count"] = [{"number": number, "text": text} for number, text in lines], count
    answer["next_line"] = lines[-1][0] + 1 if lines and lines[-1][0] < count else None
    return answer


def _matching(log: Log, request: ReadLines, *, growing: bool) -> tuple[list[LineJson], int | None]:
    """Searches until it has enough lines or has done enough work. It then gives the line to go on from."""
    lines: list[LineJson] = []
    work, start = 0, request.start or 1
    for number, found in search_log(log, request.find, start, growing=growing):
        if isinstance(found, int):
            work += found
            if work >= MOST_SEARCHED and number > start:
                return lines, number
        elif len(lines) == request.limit:
            return lines, number
        else:
            lines.append({"number": number, "text": found})
    return lines, None
