"""How an estate with a long past answers."""

import json
from datetime import date

from benchmarks.measuring import COMMAND, Figure, copy_rows, database, installation, medians, timed
from tests.markup import job, plan, serial, tag

PLANS, DAYS, CHAIN = 1000, 365, 10
FIRST = date(2020, 1, 1)


def _load_linked_plans(wl):
    """Chains of ten plans, each waiting for the one before."""
    for number in range(PLANS):
        gates = [tag("waitfor", "gate", progname=f"p{number - 1}")] if number % CHAIN else []
        wl.write(f"plans/p{number}.xml", plan(f"p{number}", serial("root", *gates, job("work")), schedule="0 0 29 2 *"))
    timed(wl, COMMAND, "load", *(wl.folder / "plans").iterdir())


def _give_a_year_of_history(wl):
    """Runs each plan for one date, and copies those runs to each later date of the year."""
    wl.start()
    for number in range(PLANS):
        last = wl.out("trigger", f"p{number}", "--date", date(2020, 2, 29))
    wl.wait(last)
    wl.call("daemon", "stop")
    day = f"strftime('%Y%m%d', '{FIRST}', (n + 60) || ' days')"
    with database(wl) as connection:
        numbered = f"run + n * {PLANS}"
        later = {"number": f"number + n * {PLANS}", "rundate": day, "duetime": "duetime + n * 86400"}
        copy_rows(connection, "runs", DAYS - 1, later)
        copy_rows(connection, "links", DAYS - 1, {"run": numbered, "rundate": day, "source_date": day})
        copy_rows(connection, "partitions", DAYS - 1, {"run": numbered, "rundate": day})
        for table in ("nodes", "attempts"):
            copy_rows(connection, table, DAYS - 1, {"run": numbered})


def linked():
    with installation() as empty, installation("retention_days = 0") as full:
        for wl in (empty, full):
            _load_linked_plans(wl)
        _give_a_year_of_history(full)
        for wl in (empty, full):
            wl.start()
            for number in range(1, CHAIN):
                wl.call("trigger", f"p{number}", "--date", date(2024, 2, 29))
        assert "p0 has no run" in json.dumps(full.json("why", "p9"))
        commands = [(wl, COMMAND, *words) for words in (["status"], ["why", "p9"]) for wl in (empty, full)]
        status, status_full, why, why_full = medians(15, *commands)
    ratios = status_full / status, why_full / why
    result = f"{ratios[0]:.2f} and {ratios[1]:.2f} times their {status:.2f} s and {why:.2f} s with no history"
    measure = f"`status` and `why` with {PLANS:,} linked plans and a year of runs"
    yield Figure(measure, result, "at most 2 times", max(ratios) <= 2)
