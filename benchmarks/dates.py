"""How long the monitor's page of dates takes for a whole warehouse."""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.measuring import Figure, copy_rows, database
from tests.api.listener import Listener, body
from tests.installation import eventually
from tests.markup import plan, serial, tag

PLANS, HOURLY, CHAIN, DAYS = 1000, 50, 10, 90


def _load_plans(site):
    """Chains of ten plans, each due at a time of its own. Some are hourly, and every third is only for weekdays."""
    for number in range(PLANS):
        gates = [tag("waitfor", "gate", progname=f"p{number - 1}")] if number % CHAIN else []
        hour = "*" if number % (PLANS // HOURLY) == CHAIN - 1 else number // 60
        schedule = f"{number % 60} {hour} * * {'*' if number % 3 else '1-5'}"
        tree = serial("root", *gates, tag("nulljob", "work"))
        site.write(f"plans/p{number}.xml", plan(f"p{number}", tree, schedule=schedule))
    site.call("load", "plans", "--disabled")


def _give_history(site):
    """Runs each plan for one Monday, and copies those runs to each later date."""
    for number in range(PLANS):
        made = body(
            site.operator.post(f"/api/v1/plans/p{number}/backfill", json={"first": "20240101", "last": "20240101"})
        )
    runs = made[-1]["run"]
    eventually(lambda: not site.read("daemon")["active_runs"])
    site.call("daemon", "stop")
    later = {"rundate": "strftime('%Y%m%d', '2024-01-01', n || ' days')"}
    with database(site) as connection:
        copy_rows(connection, "runs", DAYS - 1, later | {"number": f"number + n * {runs}"})
        moved = {"run": f"run + n * {runs}", "intraday_due": "intraday_due + n * 86400 * (intraday_due > 0)"}
        copy_rows(connection, "partitions", DAYS - 1, later | moved)
        return connection.execute("SELECT count(*) FROM partitions").fetchone()[0]


def dates():
    def seconds(days):
        began = time.perf_counter()
        site.viewer.get(f"/dates?last=2024-03-30&days={days}").raise_for_status()
        return time.perf_counter() - began

    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        closing(Listener(Path(folder), "retention_days = 0")) as site,
    ):
        _load_plans(site.open_for_business())
        partitions = _give_history(site)
        site.start()
        usual, longest = (median(seconds(days) for _ in range(5)) for days in (14, DAYS))
    result = f"{usual:.1f} s for 14 days, and {longest:.1f} s for {DAYS}, which have {partitions:,} partitions"
    yield Figure(f"The page of dates for {PLANS:,} plans, {HOURLY} of them hourly", result)
