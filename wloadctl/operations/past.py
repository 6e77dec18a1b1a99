"""Questions about the past: what jobs cost, what their logs said, and why a run was slow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from wloadctl.agents.interface import log_path
from wloadctl.contract.past import RECENT_RUNS, Grep, HitJson, HitsJson, JobJson, ListJobs, SlownessJson, WhySlow
from wloadctl.contract.states import Outcome
from wloadctl.engine import RunRecord, log_encoding
from wloadctl.logs import Log
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import chosen_runs, load_run, plan_of
from wloadctl.operations.slowness import Slowness
from wloadctl.secrets import all_secrets
from wloadctl.store import history, jobs
from wloadctl.store.history import AnyRow

MOST_SEARCHED = 128 << 20  # bytes, for one request
_COST_OF_A_LOG = 8 << 10  # in bytes, so that many small logs are bounded too
_COST_OF_A_RUN = 64 << 10
_RUNS_AT_ONCE = 100

_PASSED = (Outcome.SUCCESS, Outcome.WARNING)
_NO_FAILURE = (*_PASSED, Outcome.RESCHEDULE, Outcome.PREEMPTED, None)


@answers(ListJobs)
def list_jobs(context: AppContext, request: ListJobs) -> list[JobJson]:
    where = chosen_runs(context, request.plan, request.first, request.last)
    if not (request.first or request.last):
        where.append(jobs.latest_of_each_plan(RECENT_RUNS))
    attempts: defaultdict[tuple[str, str], list[AnyRow]] = defaultdict(list)
    with context.store.reading() as connection:
        page = jobs.find_jobs(connection, where, request.pattern, request.slowest, request.limit, request.offset)
        for attempt in jobs.attempts_of_jobs(connection, where, page):
            attempts[attempt.plan, attempt.node].append(attempt)
    return [_job_json(job, attempts[job]) for job in page]


def _job_json(job: jobs.Job, attempts: Sequence[AnyRow]) -> JobJson:
    passed = [each for each in attempts if each.outcome in _PASSED]
    worst = max((each for each in attempts if each.seconds is not None), key=lambda each: each.seconds, default=None)
    cpu = [each.cpu_seconds for each in passed if each.cpu_seconds is not None]
    return {
        "plan": job.plan,
        "name": job.name,
        "runs": len({each.run for each in attempts}),
        "failures": sum(each.outcome not in _NO_FAILURE for each in attempts),
        "retries": sum(one.run == then.run and one.outcome not in _PASSED for one, then in pairwise(attempts)),
        "usual_duration": median(each.seconds for each in passed) if passed else None,
        "worst_duration": worst.seconds if worst else None,
        "worst_run": worst.run if worst else None,
        "usual_cpu_seconds": median(cpu) if cpu else None,
        "peak_memory": max((each.peak_memory for each in attempts if each.peak_memory is not None), default=None),
    }


class _Place(NamedTuple):
    """A place in the logs of all runs."""

    run: int
    log: int  # among those of the run, counted from its oldest, so that newer ones move no place
    line: int


@answers(Grep)
def grep(context: AppContext, request: Grep) -> HitsJson:
    hits: list[HitJson] = []
    work, start = 0, _Place(*map(int, request.resume.split("."))) if request.resume else None
    for place, found in _search(context, request, start):
        if (work >= MOST_SEARCHED and place != start) or (len(hits) == request.limit and not isinstance(found, int)):
            return {"hits": hits, "resume": ".".join(map(str, place))}
        if isinstance(found, int):
            work += found
        else:
            hits.append(found)
    return {"hits": hits, "resume": None}


def _search(context: AppContext, request: Grep, start: _Place | None) -> Iterator[tuple[_Place, HitJson | int]]:
    """Yields each hit, and now and then the cost of the work, with the place to go on from."""
    secrets = all_secrets(context.home.secrets)
    for record in _runs_from(context, request, start.run if start else None):
        with context.store.reading() as connection:
            attempts = jobs.logged_attempts(connection, record.number)
        resumed = start if start and start.run == record.number else _Place(record.number, len(attempts), 1)
        yield resumed, _COST_OF_A_RUN
        plan = plan_of(context, record)
        for index, attempt in reversed(list(enumerate(attempts, 1))[: resumed.log]):
            place = resumed if index == resumed.log else _Place(record.number, index, 1)
            yield place, _COST_OF_A_LOG
            log = Log(log_path(context.home.jobs, attempt.key), secrets, log_encoding(plan, attempt.encoding))
            for line, found in search_log(log, request.text, place.line, growing=attempt.ended_at is None):
                yield place._replace(line=line), found if isinstance(found, int) else _hit(record, attempt, line, found)


def _hit(record: RunRecord, attempt: AnyRow, line: int, text: str) -> HitJson:
    return {
        "plan": record.plan,
        "run": record.number,
        "node": attempt.node,
        "attempt": attempt.number,
        "line": line,
        "text": text,
    }


def search_log(log: Log, text: str, wanted: int, *, growing: bool) -> Iterator[tuple[int, str | int]]:
    """Yields each hit from the line `wanted` on, and after each block its size, with the line to go on from."""
    for first, block in log.blocks(growing=growing):
        if first + block.count(b"\n") < wanted:
            continue
        wanted = max(first, wanted)
        for number, line in log.find(text, first, block):
            if number >= wanted:
                wanted = number + 1
                yield number, line
        yield wanted, len(block)


def _runs_from(context: AppContext, request: Grep, newest: int | None) -> Iterator[RunRecord]:
    where, before = chosen_runs(context, request.plan, request.first, request.last), newest + 1 if newest else None
    while True:
        with context.store.reading() as connection:
            if not (records := history.find_runs(connection, _RUNS_AT_ONCE, before, where=where)):
                return
        yield from records
        before = records[-1].number


@answers(WhySlow)
def why_slow(context: AppContext, request: WhySlow) -> SlownessJson:
    run = load_run(context, request.run)
    return Slowness(context).of(run, run.root)
