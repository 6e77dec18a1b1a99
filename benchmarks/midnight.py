"""Many small plans that fall due in the same second."""

import time
from statistics import median
from typing import NamedTuple

from benchmarks.measuring import BARE, COMMAND, database, installation, medians, ratio_figure, timed
from tests.markup import job, plan, serial

PLANS, JOBS, NIGHTS = 1000, 3, 5
BETWEEN_QUESTIONS = 1.0  # as under `watch -n 1 wloadctl status`


class Night(NamedTuple):
    """Seconds: from the due time to the end of the first run and of the last, and the slowest `status` meanwhile."""

    first: float
    last: float
    status: float


def _deploy(wl, plans):
    jobs = serial("root", *(job(f"j{n}", "/bin/true") for n in range(JOBS)))
    for number in range(plans):
        wl.write(f"plans/p{number}.xml", plan(f"p{number}", jobs, schedule="0 0 29 2 *"))
    return timed(wl, COMMAND, "load", "plans")[0]


def _makefile(plans):
    lasts = " ".join(f"p{number}j{JOBS - 1}" for number in range(plans))
    rules = [
        f".PHONY: p{number}j{n}\np{number}j{n}: {f'p{number}j{n - 1}' if n else ''}\n\t@/bin/true\n"
        for number in range(plans)
        for n in range(JOBS)
    ]
    return f"all: {lasts}\n{''.join(rules)}"


def _restart(wl, plans):
    """Seconds from the daemon's start until it has run a plan, which takes its turn behind a look at all others."""
    wl.call("daemon", "stop")
    wl.daemon.wait()
    began = time.perf_counter()
    wl.start().call("run", f"p{plans - 1}", "--date", "2020-02-29")
    return time.perf_counter() - began


def _night(wl, plans, deploy_time):
    """Has all plans fall due, and checks that each job ran once. The runs so far become those of earlier nights."""
    with database(wl) as connection:
        for table in ("runs", "partitions"):
            connection.execute(f"UPDATE {table} SET rundate = CAST(rundate - 1000000 AS TEXT)")
    wl.call("daemon", "reload")
    due = int(time.time() + 2 * deploy_time + 3)
    timed(wl, COMMAND, "load", "plans", "--schedule", time.strftime("%H%M%S d 1", time.gmtime(due)))
    time.sleep(due - time.time())

    def ask(query):
        with database(wl) as connection:
            return connection.execute(query, [due]).fetchone()

    answers = []
    while ask("SELECT count(*) FROM runs WHERE state = 'succeeded' AND ended_at > ?")[0] < plans:
        answers.append(timed(wl, COMMAND, "status")[0])
        time.sleep(BETWEEN_QUESTIONS)
    assert ask("SELECT count(*) FROM attempts WHERE started_at >= ?") == (plans * JOBS,)
    first, last = ask("SELECT min(ended_at), max(ended_at) FROM runs WHERE due_at = ?")
    return Night(first - due, last - due, max(answers))


def burst():
    """The nights take turns with make. All but the first have a history, from which `status` predicts their ends."""
    nights, makes = [], []
    with installation() as wl:
        deploy_time = _deploy(wl.start(), PLANS)
        wl.write("Makefile", _makefile(PLANS))
        (bare,) = medians(31, (wl, *BARE))
        for _ in range(NIGHTS):
            nights.append(_night(wl, PLANS, deploy_time))
            makes.append(timed(wl, "make", "-j8")[0])
    night, make = Night(*map(median, zip(*nights, strict=True))), median(makes)
    yield ratio_figure(f"The last of {PLANS:,} plans that are due together ends", night.last, make, "make's", 4)
    yield ratio_figure("The first of them ends", night.first, make, "make's", 0.5)
    yield ratio_figure("The slowest `status` meanwhile", night.status, bare, "a bare Python's", 8)


def _costs_of_each(plans):
    with installation() as wl:
        deploy_time = _deploy(wl.start(), plans)
        seconds = deploy_time, _night(wl, plans, deploy_time).last, _restart(wl, plans)
    return [each / plans * 1000 for each in seconds]


def many_plans():
    few = [median(column) for column in zip(*(_costs_of_each(PLANS) for _ in range(3)), strict=True)]
    for verb, small, large in zip(("deploy", "run", "restart with"), few, _costs_of_each(10 * PLANS), strict=True):
        measure = f"To {verb} each of {10 * PLANS:,} plans"
        yield ratio_figure(measure, large, small, f"each of {PLANS:,} plans'", 1.3, "ms")
