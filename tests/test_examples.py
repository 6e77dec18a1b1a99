"""Every plan in plans/ is really run."""

import csv
import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.installation import eventually, outcomes, states

ROOT = Path(__file__).parents[1]
PLANS = ROOT / "plans"
ETL, BANK, DISCOVER = PLANS / "nightly_etl.xml", PLANS / "bank_close.xml", PLANS / "discover.xml"

# How each small plan ends on a Monday, and some of its nodes.
LESSONS = {
    "hello": ("succeeded", {"coffee": "succeeded", "eat": "succeeded"}),
    "retries": ("warning", {"third_time_lucky": "succeeded", "optional": "warning", "publish": "succeeded"}),
    "branches": ("succeeded", {"bulk_load": "succeeded", "row_load": "skipped", "weekly": "skipped"}),
    "dependencies": ("succeeded", {"archive": "succeeded", "sales": "succeeded", "publish": "succeeded"}),
    "fallback": ("warning", {"convert": "blocked", "use_yesterday": "succeeded", "disconnect": "succeeded"}),
    "shards": ("succeeded", {"export[north]": "succeeded", "export[west]": "succeeded", "drain": "succeeded"}),
    "business_date": ("succeeded", {"next_day": "succeeded"}),
}


@pytest.fixture(autouse=True)
def the_examples_folder_stays_as_it_is():
    def listing():
        return {path: path.stat().st_mtime_ns for path in PLANS.rglob("*")}

    before = listing()
    yield
    assert listing() == before


@pytest.fixture(autouse=True)
def this_python_and_its_wloadctl(wl):
    """The `python3` on the PATH may be a version manager's script, which costs more than these jobs do."""
    wl.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out put"


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def assert_the_warehouse_matches_the_sources(out, date):
    currencies = {row["shop"]: row["currency"] for row in rows(out / date / "shops.csv")}
    rates = {row["currency"]: int(row["euro_cents_per_hundred"]) for row in rows(out / date / "rates.csv")}
    counts, cents = Counter(), Counter()
    for order in rows(out / date / "orders.csv"):
        counts[order["shop"]] += 1
        cents[order["shop"]] += int(order["quantity"]) * int(order["price_cents"])
    euros = {shop: cents[shop] * rates[currency] // 10_000 for shop, currency in currencies.items()}
    with closing(sqlite3.connect(out / "warehouse.db")) as warehouse:
        query = "SELECT shop, orders, local_cents, euro_cents FROM daily_sales WHERE date = ? ORDER BY shop"
        stored = warehouse.execute(query, [date]).fetchall()
    assert counts.total() > 1000
    assert stored == [(shop, counts[shop], cents[shop], euros[shop]) for shop in sorted(currencies)]
    total = (out / date / "report.txt").read_text().splitlines()[-1]
    assert total.split() == ["Total", f"{counts.total():,}", f"{sum(euros.values()) / 100:,.2f}"]


def test_no_example_is_left_out():
    assert {path.stem for path in PLANS.glob("*.xml")} == {*LESSONS, ETL.stem, BANK.stem, DISCOVER.stem}


@pytest.mark.parametrize("name", LESSONS)
def test_a_small_plan_ends_as_it_says(wl, name):
    run = wl.json("run", PLANS / f"{name}.xml", "--date", "2027-01-04")
    state, nodes = LESSONS[name]
    assert run["state"] == state
    assert states(run).items() >= nodes.items()


def test_the_business_date_moves_over_the_weekend(wl):
    wl.call("load", PLANS / "business_date.xml")
    wl.call("run", "business_date")
    assert wl.out("var", "get", "business_date", "workdate") == "20270111"


def test_the_etl_retries_one_source_ignores_another_and_can_be_repeated(wl, out):
    for date in ("20270104", "20270105", "20270104"):
        run = wl.json("run", ETL, "--var", f"OUT={out}", "--date", date)
        assert run["state"] == states(run)["weather"] == "warning"
        assert outcomes(run, "rates") == ["error", "success"]
    assert_the_warehouse_matches_the_sources(out, "20270104")
    assert_the_warehouse_matches_the_sources(out, "20270105")


def test_the_etl_fails_when_the_weather_is_required(wl, out):
    run = wl.json("run", ETL, "--var", f"OUT={out}", "--var", "WEATHER=required", code=1)
    assert (states(run)["weather"], states(run)["report"]) == ("failed", "blocked")


def test_the_etl_notices_a_warehouse_that_lost_an_order(live, out):
    run = live.json("run", ETL, "--var", f"OUT={out}")["run"]
    with closing(sqlite3.connect(out / "warehouse.db")) as warehouse, warehouse:
        warehouse.execute("DELETE FROM orders WHERE number = 7")
    live.call("rerun", run, "aggregate", "--downstream", code=None)
    assert states(live.wait(run))["check"] == "failed"


def test_the_etl_runs_in_a_daemon(wl, out):
    wl.call("daemon", "start")
    wl.call("load", ETL)
    number = wl.out("trigger", "nightly_etl", "--var", f"OUT={out}", "--date", "2027-01-04")
    assert wl.json("wait", number)["state"] == "warning"
    wl.call("daemon", "stop")
    assert_the_warehouse_matches_the_sources(out, "20270104")


@pytest.mark.parametrize(("plan", "result"), [(ETL, "report.txt"), (BANK, "ledger/payments.csv")])
def test_output_goes_to_the_users_cache_by_default(wl, plan, result):
    wl.environment["HOME"] = str(wl.folder)
    wl.call("run", plan, "--date", "2027-01-04")
    assert (wl.folder / ".cache/wloadctl-examples" / plan.stem / "20270104" / result).exists()


@pytest.mark.parametrize(("date", "interest"), [("20270128", "skipped"), ("20270129", "succeeded")])
def test_the_bank_adds_interest_on_the_last_working_day(wl, out, date, interest):
    run = wl.json("run", BANK, "--var", f"OUT={out}", "--date", date)
    assert (run["state"], states(run)["interest"]) == ("succeeded", interest)
    assert outcomes(run, "extract[chargebacks]") == ["success"]
    assert "out of balance by 0 cents" in wl.out("logs", run["run"], "balance")
    assert not (out / date / "scratch").exists()


def test_the_bank_breaks_and_mends_as_its_comment_says(wl, out):
    out.mkdir()
    (out / "ledger.lock").touch()
    broken = states(wl.json("run", BANK, "--var", f"OUT={out}", code=1))
    assert (broken["post"], broken["balance"], broken["tidy"]) == ("failed", "blocked", "succeeded")
    assert "post" in wl.out("why", "bank_close")
    (out / "ledger.lock").unlink()
    mended = wl.json("resume", "bank_close")
    assert mended["state"] == "succeeded"
    assert outcomes(mended, "extract[accounts]") == ["success"]


def test_the_bank_is_also_mended_by_a_variable(live, out):
    live.write(out / "ledger.lock", "")
    run = live.json("run", BANK, "--var", f"OUT={out}", code=1)["run"]
    live.call("var", "set", "--run", run, "UNLOCK", "Y")
    assert live.json("resume", run)["state"] == "succeeded"


def test_the_bank_waits_for_its_files(live, out):
    live.call("load", BANK)
    given = ("--var", f"OUT={out}", "--var", "DELIVER=N", "--var", "CUTOFF=1h")
    run = live.out("trigger", "bank_close", *given, "--date", "20270104")
    eventually(lambda: live.states(run)["cards_file"] == "waiting")
    for name in ("cards.csv", "clearing.csv"):
        live.write(out / "20270104/inbox" / name, "1001,500\n")
    assert live.wait(run)["state"] == "succeeded"


def test_the_bank_gives_up_on_its_files_at_the_cutoff(wl, out):
    run = states(wl.json("run", BANK, "--var", f"OUT={out}", "--var", "DELIVER=N", "--var", "CUTOFF=0.2", code=1))
    assert (run["cards_file"], run["post"], run["tidy"]) == ("failed", "blocked", "succeeded")


def test_the_files_that_are_found_are_each_loaded_and_their_rows_add_up(wl, out):
    run = wl.json("run", DISCOVER, "--var", f"OUT={out}")
    counts = {node["name"]: node["outputs"]["rows"] for node in run["nodes"] if node["name"].startswith("each.count")}
    assert counts == {"each.count[gift cards]": ["30"], "each.count[orders]": ["120"], "each.count[refunds]": ["7"]}

    (out / "inbox" / "stray.csv").write_text("1,25\n")
    run = states(wl.json("run", DISCOVER, "--var", f"OUT={out}", code=1))
    assert (run["each[stray]"], run["reconcile"]) == ("succeeded", "failed")


def test_one_command_mends_the_month_after_an_hour_is_corrected(live):
    estate = Path(shutil.copytree(PLANS / "estate", live.folder / "estate"))

    def deliver(name, text):
        before = len(live.json("runs", "sales_files"))
        live.write(estate / "inbox" / name, text)
        runs = eventually(lambda: (found := live.json("runs", "sales_files"))[before:] and found)
        return live.wait(runs[0]["run"])["state"]

    def totals():
        return [int((estate / name).read_text()) for name in ("hours/202602031000", "days/20260203", "months/202602")]

    live.call("load", *estate.glob("*.xml"))
    for name in ("sales_hourly", "sales_daily", "sales_monthly"):
        live.call("disable", name)  # today's due times have no part in this
    around_midnight = "202601312359,9000\n202602032359,20\n202602040000,3\n202602282359,4\n202603010000,9000\n"
    assert deliver("north.csv", f"202602031015,100\n{around_midnight}") == "succeeded"
    assert deliver("torn.csv", "2026020310") == "failed"
    month = live.out("trigger", "sales_monthly", "--date", "2026-02-28")
    live.call("backfill", "sales_daily", "--from", "2026-02-01", "--to", "2026-02-28")
    eventually(lambda: "sales_hourly has no run for 20260201T00:00" in live.out("why", month).replace("-", ""))
    live.call("backfill", "sales_hourly", "--from", "2026-02-01T00:00", "--to", "2026-02-28T23:00")
    eventually(lambda: "sales_hourly has no run for 20260301T00:00" in live.out("why", month).replace("-", ""))
    live.call("trigger", "sales_hourly", "--date", "2026-03-01T00:00")
    assert live.wait(month)["state"] == "succeeded"
    assert totals() == [100, 120, 127]

    assert deliver("north.csv", f"202602031015,500\n{around_midnight}") == "succeeded"
    live.call("rerun", "sales_hourly@2026-02-03T11:00", "add_up", "--downstream", "--across-plans")
    assert outcomes(live.wait(month), "add_up") == ["success", "success"]
    assert totals() == [500, 520, 527]
    assert outcomes(live.json("status", "sales_daily@20260204"), "add_up") == ["success"]
    assert live.json("status")["stale"] == []


def test_a_month_is_reloaded_across_plans_through_a_crash_while_the_schedule_keeps_every_due_time(live):
    estate = Path(shutil.copytree(PLANS / "estate", live.folder / "estate"))
    hours, scheduled = ("--from", "2026-02-01", "--to", "2026-03-01T00:00"), ("sales_daily", "sales_monthly")
    live.write(estate / "landed/north.csv", "202602010000,1\n202602151230,20\n202602282359,300\n")
    live.call("load", *estate.glob("*.xml"))
    for name in scheduled:
        live.call("disable", name)  # today's due times would wait for hours that this test has not run
    live.call("backfill", "sales_hourly", *hours, "--parallel", 4)
    for name in scheduled:
        live.call("backfill", name, "--from", "2026-02-01", "--to", "2026-02-28")
    eventually(lambda: live.json("status", "backfill:1")["counts"].get("succeeded", 0) > 300)
    live.call("wait", "backfill:3")
    assert (estate / "months/202602").read_text() == "321\n"

    live.call("load", estate / "sales_hourly.xml", "--schedule", "* s 2")  # February stays hourly
    live.write(estate / "landed/north.csv", "202602010000,2\n202602151230,40\n202602282359,600\n")
    made = live.json("backfill", "sales_hourly", *hours, "--across-plans")
    assert Counter(run["plan"] for run in made) == {"sales_hourly": 673, "sales_daily": 28, "sales_monthly": 1}
    eventually(lambda: live.json("status", "backfill:4")["counts"].get("succeeded", 0) > 200)
    first_due = eventually(
        lambda: next(
            (it for it in live.json("runs", "sales_hourly") if not it["backfill"] and it["run"] > made[-1]["run"]), None
        )
    )
    live.crash()
    live.start()
    eventually(lambda: live.json("status", "backfill:4")["counts"].get("succeeded", 0) > 450)
    assert live.json("wait", "backfill:4")["counts"] == {"succeeded": 702}
    assert ((estate / "months/202602").read_text(), live.json("status")["stale"]) == ("642\n", [])
    with closing(sqlite3.connect(live.home / "wloadctl.db")) as store:
        query = "SELECT count(*) FROM attempts JOIN runs ON run = runs.number WHERE backfill = 4 AND node = 'add_up'"
        assert store.execute(query).fetchone() == (702,)
    fires = live.json("fires", "sales_hourly", "--limit", 1000)
    assert {each["result"] for each in fires} - {"waiting"} == {"started"}
    last_hour = live.json("status", made[672]["run"])
    assert live.json("status", first_due["run"])["ended_at"] < last_hour["started_at"]


def test_the_demo_shows_the_report_and_leaves_nothing_running(wl):
    environment = wl.environment | {"TMPDIR": str(wl.folder)}
    for _ in range(2):
        demo = subprocess.run(["sh", "plans/demo.sh"], cwd=ROOT, env=environment, capture_output=True, text=True)
        assert demo.returncode == 0, demo.stderr
        assert "Sales on" in demo.stdout
        assert "wloadctl web" in demo.stdout
    assert wl.processes() == []
    assert list(wl.home.iterdir()) == []
