"""A user's program that calls every method. The tests run it, and have mypy --strict check it against the wheel."""

from datetime import date, datetime, timedelta
from pathlib import Path

import wloadctl
from wloadctl import errors, results

NIGHT = """
<plan>
  <var><name>REGION</name><value>us</value></var>
  <serial>
    <name>all</name>
    <sh><name>load</name><progname>echo $(REGION); test -e mended</progname><deadline>1h</deadline></sh>
    <sh><name>send</name><progname>true</progname><autorun>N</autorun></sh>
    <sh><name>last</name><progname>true</progname></sh>
  </serial>
</plan>
"""
PAY = "<sh><name>pay</name><progname>true</progname><approvers>checker</approvers></sh>"


def has_failed(run: results.Run) -> bool:
    return run.state == "failed"


def until(client: wloadctl.Client, run: results.Run, node: str, state: str) -> None:
    while client.status(run).node(node).state != state:
        client.wait_briefly(run, timeout=0)


def write_plans(client: wloadctl.Client, folder: Path) -> None:
    (night := folder / "night.xml").write_text(NIGHT)
    (folder / "pay.xml").write_text(PAY)
    [checked] = client.check(night)
    assert isinstance(checked, results.Checked) and checked.jobs == 3
    assert client.show(night).nodes[1].attributes["deadline"].from_ == "load"
    assert client.evaluate("dayofweek()", at=datetime(2027, 1, 9, 12)).value == 6
    first, second = client.due_times("@daily", start=date(2027, 1, 4), timezone="UTC", count=2)
    assert second - first == timedelta(1)
    assert client.simulate(night, release=["send"], exits={"load": [0]}).node("last").state == "succeeded"
    assert client.simulate_estate(folder, date(2027, 1, 4)).idle_plans == ["night", "pay"]
    assert wloadctl.simulate(night, durations={"load": timedelta(hours=2)}).deadlines[0].at_risk
    assert not wloadctl.simulate(folder, first="2027-01-04", last=date(2027, 1, 5)).runs_of("night")


def deploy(client: wloadctl.Client, folder: Path) -> None:
    assert [each.plan for each in client.load([folder], reason="first")] == ["night", "pay"]
    (folder / "night.xml").write_text(NIGHT.replace("1h", "2h"))
    client.load(folder / "night.xml", schedule=["0 0 1 1 *"])
    assert client.diff("night").changed[0].new == "2h"
    assert client.rollback("night", to=1).version == 3
    assert [each.version for each in client.versions("night")] == [3, 2, 1]
    assert client.graph().plans == [each.plan for each in client.plans()]
    assert client.disable("night", until=date(2099, 1, 1)).disabled_until == "20990101"
    assert not client.enable("night").disabled
    assert client.set_disabled("night", True).disabled
    assert client.set_variable("REGION", "asia", plan="night").value == client.variables("night")["REGION"]
    assert client.unset_plan_variable("night", "REGION").value is None


def run_and_mend(client: wloadctl.Client, folder: Path) -> None:
    assert client.trigger("night", dry_run=True).would_run[1].if_ == "send is released"
    run = client.wait(client.trigger("night", date=date(2026, 3, 2), variables={"REGION": "eu"}))
    assert has_failed(run) and run.node("load").attempts[0].exit_code == 1
    assert client.logs(run, "load") == client.output(run.run, "load").output == "eu\n"
    assert client.summary(run).failures[0].name == client.node_detail(run, "load").name
    assert client.why(run, "load").causes and client.why_slow(run).run == run.run
    assert [hit.node for hit in client.grep("eu")] == [each.name for each in client.jobs(pattern="l*d")]
    assert client.overview().failed[0].run == run.run
    assert client.ack(run, reason="known").acknowledged_at
    assert client.unset_run_variable(run, "REGION").name == "REGION"
    (folder / "mended").touch()
    client.hold(run, "last")
    client.resume(run, reason="mended")
    until(client, run, "send", "held")
    assert client.pause(run).state == "paused"
    client.repair("resume", run)
    client.skip(run, "last")
    client.release(run, "send")
    client.wait(run, "send", timeout=60)
    assert client.repair_many("rerun", [f"{run.run}/none"], reason="to see").results[0].refusal
    client.rerun(run, "load", dry_run=run.current)
    assert client.partitions("night", first="20260302", last="20260302")[0].run == run.run
    assert [each.run for each in client.runs("night")] == [each.run for each in client.audit(action="trigger")]
    assert not client.deadlines("night") and not list(client.fires("night"))
    assert client.forecast().to > datetime.now().astimezone()


def approve(client: wloadctl.Client, url: str) -> None:
    checker = wloadctl.Client(url=url, token=client.create_token("checker", "operator", days=1).token)
    assert checker.whoami().name == "checker" and not checker.sign_out()
    stranger = wloadctl.Client(url=url, token=client.create_token("starter", "operator").token)
    runs = [stranger.trigger("pay", date=f"2026-03-0{day}") for day in (1, 2, 3, 4)]
    until(client, runs[0], "pay", "waiting")
    checker.approve(runs[0], "pay", reason="it adds up")
    until(client, runs[1], "pay", "waiting")
    checker.reject(runs[1], "pay", reason="it does not")
    until(client, runs[2], "pay", "waiting")
    client.kill(runs[2], "pay")
    client.cancel(runs[3])
    assert [checker.wait(each).state for each in runs] == ["succeeded", "failed", "failed", "cancelled"]
    try:
        client.pass_(runs[1], "pay")
    except errors.Refusal as refusal:
        assert refusal.code == "refused"
    assert client.revoke_token("checker").name not in [each.name for each in client.tokens()]


def backfill(client: wloadctl.Client) -> None:
    assert len(client.backfill("pay", date(2026, 1, 1), "2026-01-02", dry_run=True)) == 2
    number = client.backfill("pay", "2026-01-01", "2026-01-02")[0].backfill
    assert number and [each.backfill for each in client.backfills()] == [number]
    assert client.pause_backfill(number).state == client.read_backfill(number).state == "paused"
    assert client.why_backfill(number).causes
    client.resume_backfill(client.read_backfill(number))
    client.steer_backfill("pause", number, dry_run=True)
    try:
        client.ack_backfill(number, reason="too soon")
    except errors.Refusal as refusal:
        assert refusal.code == "refused"
    client.cancel_backfill(number)
    assert client.wait_for_backfill(number).state == "cancelled"


def look_after(client: wloadctl.Client, folder: Path) -> None:
    assert client.send_event("closed", date=date(2027, 1, 4)).rundate == next(client.events()).rundate
    client.unsend_event("closed", date="20270104")
    assert client.begin_maintenance(reason="patching", until=datetime(2099, 1, 1)).until
    client.end_maintenance()
    for settle in (client.settle_held, client.run_held, client.drop_held):
        try:
            settle()
        except errors.Refusal as refusal:
            assert "held" in str(refusal)
    assert client.queues().queues[0].name == "default" and client.agents()[0].name == "local"
    assert client.doctor() and client.check_runtimes() == []
    try:
        client.test_channels()
    except errors.Refusal as refusal:
        assert "notify" in str(refusal)
    assert client.reload().reloaded and client.ping().role == "daemon"
    assert client.create_link("viewer").url.startswith("http")
    assert client.revoke_made(client.whoami().name)
    assert client.backup(folder / "backup.db").bytes > 0
    assert client.prune(days=36500).runs == 0
    assert client.unload("pay").plan == "pay"
    client.stop()


def main(home: Path, url: str, folder: Path) -> None:
    client = wloadctl.Client(home=home)
    write_plans(client, folder)
    deploy(client, folder)
    run_and_mend(client, folder)
    approve(client, url)
    backfill(client)
    look_after(client, folder)
