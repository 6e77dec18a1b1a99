"""Each folder in tests/released is a home as that release left it. Every later release must open it whole.

In each, run 2 succeeded, run 3 failed at `post`, and the daemon was stopped during run 4, whose `post` then ended.
From 1.1.0 on, run 5 failed in one copy of a fan-out, run 7 is stale, run 8 is for a file, and run 9 is partial.
From format 3 on, run 11 has mended run 10 with another --var, 12 has failed, 13 has called 14, 15 and 16 follow each
other by afterprevious, 17 is in doubt, and 43 was built on the hours 19 to 42, most of which have been pruned.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.daemon.rig import table, tamper
from tests.installation import eventually, outcomes, states
from tests.markup import job, plan
from tests.servers.receivers import Pagers, serving

HOMES = sorted((Path(__file__).parent / "released").iterdir())


@pytest.fixture(params=HOMES, ids=lambda home: home.name)
def old(request, wl):
    shutil.copytree(request.param, wl.home, dirs_exist_ok=True)
    wl.environment["HOME"] = str(wl.folder)
    return wl


def test_its_history_plans_and_logs_can_be_read(old):
    assert [(run["run"], run["state"]) for run in old.json("runs", "nightly")] == [
        (4, "running"),
        (3, "failed"),
        (2, "succeeded"),
    ]
    assert old.out("logs", 2, "pull[rates]") == "pull rates 20270101"
    assert old.out("var", "get", "nightly", "day") == "20270102"
    assert [fire["run"] for fire in old.json("fires", "weekly")] == [1]
    assert {plan["plan"]: plan["disabled"] for plan in old.json("plans")[:2]} == {"nightly": False, "weekly": True}
    assert "disable" in {entry["action"] for entry in old.json("audit")}


def test_its_failed_run_resumes_where_it_stopped(old):
    run = old.json("resume", 3)
    assert (outcomes(run, "post"), old.journal) == (
        ["error", "error", "success"],
        ["post 20270102", "publish 20270102"],
    )
    recovered = {node["name"]: node["recovered"] for node in run["nodes"]}
    assert (run["recovered"], recovered["post"], recovered["publish"]) == (True, True, False)
    assert not old.json("status", 2)["recovered"]


def test_a_failure_that_waited_in_its_outbox_opens_an_incident_which_the_recovery_closes(old):
    with closing(sqlite3.connect(old.home / "wloadctl.db")) as store, store:
        store.execute(
            "INSERT INTO outbox (id, at, channel, event, text, plan, run) "
            "VALUES (1, 1, 'ops', 'failed', 'from before', 'nightly', 3)"
        )
    with serving(Pagers()) as pager:
        tamper(old, Pagers.REDIRECT.format(port=pager.server_port), program="wloadctl.daemon.alerts.courier")
        old.configure((old.home / "wloadctl.toml").read_text() + table("notify.ops", url="pagerduty://routing@key"))
        old.call("resume", 3)
        eventually(lambda: len(pager.events) == 2)
        assert "from before" in pager.events[0][2] and not pager.open


def test_a_result_that_a_job_left_on_disk_is_taken_up(old):
    run = old.start().wait(4)
    (attempt,) = next(node for node in run["nodes"] if node["name"] == "post")["attempts"]
    assert (run["state"], attempt["exit_code"], old.journal) == ("succeeded", 7, ["publish 20270102"])
    assert old.out("var", "get", "nightly", "day") == "20270103"


since_1_1 = pytest.mark.parametrize("old", HOMES[1:], ids=lambda home: home.name, indirect=True)


@since_1_1
def test_its_fan_out_resumes_with_the_items_and_outputs_that_it_had(old):
    run = old.json("resume", 5)
    assert (states(run)["each.load[orders]"], old.journal) == ("succeeded", ["load big, old", "total 42"])


@since_1_1
def test_its_links_between_plans_still_carry_a_repair(old):
    assert [run["run"] for run in old.json("status")["stale"] if run["stale"]] == [7]
    old.start().call("rerun", 6, "feed", "--downstream", "--across-plans")
    assert outcomes(old.wait(7), "mart") == ["success", "success"]
    assert not any(run["stale"] for run in old.json("status")["stale"])


@since_1_1
def test_its_versions_arrivals_and_maintenance_are_kept(old):
    assert [each["reason"] for each in old.json("versions", "x_mart")] == ["retry once", "first deploy"]
    assert old.json("status", 8)["parameters"] == {"file": "/srv/etl/inbox/a.csv"}
    assert old.json("status", 9)["partial"]
    assert [each["queue"] for each in old.json("status")["maintenance"]] == ["warehouse"]


since_format_3 = pytest.mark.parametrize("old", HOMES[2:], ids=lambda home: home.name, indirect=True)


@since_1_1
def test_its_tokens_get_their_makers_from_the_audit_trail(old):
    with closing(sqlite3.connect(old.home / "wloadctl.db")) as store, store:
        for name, maker in (("boss", "etl"), ("spare", "boss"), ("ancient", None)):
            store.execute("INSERT INTO tokens (name, digest, role, created_at) VALUES (?1, ?1, 'admin', 1)", [name])
            line = "INSERT INTO audit (at, actor, action, reason, detail) VALUES (1, ?, 'token create', '', ?)"
            store.executemany(line, [(maker, f"{name}, as admin of a, b")] if maker else [])
    makers = {each["name"]: each["created_by"] for each in old.json("token", "list")}
    assert makers == {"ancient": None, "boss": "etl", "spare": "boss"}
    assert old.out("token", "revoke", "--made-by", "etl") == "revoked boss\nrevoked spare"


def test_it_is_known_who_stored_its_values_and_its_keys_still_give_their_runs(old):
    with closing(sqlite3.connect(old.home / "wloadctl.db")) as store, store:
        line = "INSERT INTO audit (at, actor, action, plan, reason, detail) VALUES (1, ?, 'var set', 'nightly', '', ?)"
        store.executemany(line, [("boss", "account=12"), ("another", "account=1")])
        store.execute("UPDATE plans SET variables = json_set(variables, '$.account', '12') WHERE name = 'nightly'")
        store.execute("UPDATE runs SET request_key = 'k' WHERE number = 2")
    old.load(plan("nightly", job("pay", approvers="boss"), maxruns=9), name="nightly")
    assert old.start().out("trigger", "nightly", "--key", "k") == "2"
    number = old.out("trigger", "nightly")
    eventually(lambda: "boss stored the value of account" in old.out("why", number))


def test_whoever_triggered_one_of_its_runs_may_not_approve_that_on_a_later_plan(old):
    old.load(plan("nightly", job("pay", approvers="root")), name="nightly")
    old.environment["SUDO_USER"] = "another"
    old.start().call("resume", 3, "--latest-plan", "--force", "--detach")
    eventually(lambda: "root ran `trigger` for run 3" in old.out("why", 3))


def listed(old, plan, first="2026-01-05", last="2026-01-06"):
    found = old.json("partitions", plan, "--from", first, "--to", last)
    return [(each["parameters"], each["run"], each["state"]) for each in found]


@since_format_3
def test_its_partitions_are_worked_out_and_no_mended_failure_is_open_again(old):
    report = old.json("status")
    assert [run["run"] for run in report["failed"]] == [12, 5, 3]
    assert [(run["run"], bool(run["doubt"])) for run in report["stale"]] == [(17, True), (7, False)]
    assert listed(old, "y_region") == [({"REGION": "us"}, 11, "passed"), ({"REGION": "eu"}, 12, "failed")]
    assert listed(old, "y_child") == [({"T": "shops"}, 14, "passed")]
    assert listed(old, "y_hourly", last="2026-01-05") == [({}, number, "passed") for number in range(19, 43)]
    assert [old.json("status", number)["replaced_by"] for number in (2, 4, 10, 17)] == [4, None, 11, 18]


@since_format_3
def test_the_runs_that_one_command_queued_are_one_backfill(old):
    (backfill,) = old.json("backfills")
    assert (backfill["plan"], backfill["state"], backfill["counts"]) == ("y_hourly", "succeeded", {"succeeded": 2})
    assert [run["run"] for run in old.json("runs", "--backfill", 1)] == [42, 41]


@since_format_3
def test_a_backfill_that_was_under_way_goes_on_as_one(old):
    with closing(sqlite3.connect(old.home / "wloadctl.db")) as store, store:
        store.execute("UPDATE runs SET state = 'queued', started_at = NULL, ended_at = NULL WHERE number = 42")
        for table_name in ("nodes", "attempts"):
            store.execute(f"DELETE FROM {table_name} WHERE run = 42")
    assert old.json("pause", "backfill:1")["concerned"] == [42]
    assert old.start().json("resume", "backfill:1")["state"] == "succeeded"


@since_format_3
def test_a_correction_reaches_what_was_built_on_its_runs(old):
    old.start()
    for number, node in ((14, "dims"), (15, "balance"), (42, "pull")):
        old.call("rerun", number, node)
        old.wait(number)
    assert {run["run"] for run in old.json("status")["stale"]} == {7, 13, 16, 17, 43}
