"""Alerts and the heartbeat, against real receivers."""

import base64
import shlex
import sqlite3
from contextlib import closing

import pytest

from tests.daemon.rig import begun, ping, table, tamper
from tests.installation import eventually, gated, noting
from tests.markup import job, parallel, plan, serial, tag
from tests.servers import free_port
from tests.servers.receivers import mute_port, smtp, webhook

COURIER = "wloadctl.daemon.alerts.courier"
EVENTS = ["failed", "warning", "recovered", "late", "missed", "daemon"]


@pytest.fixture
def alerting(wl, hook):
    wl.configure(table("notify.ops", url=hook.url, on=EVENTS) + table("queue.default", slots=40))
    return wl.start()


def outbox(wl):
    with closing(sqlite3.connect(wl.home / "wloadctl.db")) as store:
        return [channel for (channel,) in store.execute("SELECT channel FROM outbox WHERE refusal IS NULL")]


def test_a_mail_tells_of_the_last_attempt_only_and_its_command_mends_the_run(wl):
    with smtp() as mailbox:
        wl.configure(table("notify.ops", url=mailbox.url))
        load = job("load", "echo '<b>no table</b> 订单'; [ -e mended ] || exit 7", maxnum=2, errdelay=0)
        wl.start().launch(serial("root", load, noting("publish")), "--date", "2027-01-04", name="nightly")
        (mail,) = eventually(lambda: mailbox.mails)
        body = mail.get_body(["plain"]).get_content().replace("\r", "")
        assert mail["Subject"] == "wloadctl: nightly load failed"
        for fact in (
            "run date 20270104",
            "agent local, exit code 7, attempts 2",
            "no table",
            "订单",
            "blocks: publish",
        ):
            assert fact in body
        assert mail.get_body(["html"]) is None
        wl.write("mended", "")
        del wl.environment["WLOADCTL_HOME"]
        wl.environment["XDG_STATE_HOME"] = str(wl.folder / "elsewhere")
        wl.call(*shlex.split(body.partition("When the cause is mended: wloadctl")[2].splitlines()[0]))
        eventually(lambda: len(mailbox.mails) == 2)
        assert (mailbox.mails[1]["Subject"], wl.journal) == ("wloadctl: nightly recovered", ["publish"])


def test_the_alert_of_an_hourly_plan_names_the_hour(alerting, hook):
    alerting.load(plan("hourly", job("a", "exit 1"), schedule="0 * 29 2 *"), name="hourly")
    alerting.call("trigger", "hourly", "--date", "2024-02-29T09:00")
    eventually(lambda: hook.having("run date 20240229, run 1, due 2024-02-29T09:00:00"))


def test_forty_jobs_that_fail_together_send_one_message(alerting, hook):
    alerting.run(parallel("root", *(job(f"job{number:02}", "exit 1") for number in range(40))))
    eventually(lambda: not outbox(alerting))
    (message,) = hook.messages
    assert message.startswith("wloadctl: plan: 40 failed\n") and all(f"job{each:02}:" in message for each in range(40))


def test_each_channel_gets_the_events_that_it_and_the_plan_ask_for(wl, hook):
    with webhook() as usual, webhook() as unnamed:
        channels = table("notify.usual", url=usual.url) + table("notify.unnamed", url=unnamed.url)
        wl.configure(channels + table("notify.all", url=hook.url, on=EVENTS))
        tree = serial("root", job("optional", "false", ignoreerr="Y"), job("needed", "false"))
        wl.run(plan("plan", tree, notify="all,usual"))
        assert hook.having("WARNING: plan") and hook.having("FAILED: plan")
        assert usual.having("FAILED: plan") and not usual.having("WARNING") and not unnamed.messages


def test_deadlines_and_missed_due_times_are_told_also_of_a_run_that_never_started(alerting, hook):
    run = alerting.launch(gated("slow", deadline=1), name="going")
    alerting.call("trigger", "going")
    alerting.load(plan("often", gated("a"), schedule="* s 1"), name="often")
    eventually(lambda: hook.having("missed") or "missed" in alerting.out("fires", "often"))
    alerting.call("unload", "often")
    for text in ("has passed; it is running", "it is not started", f"why {run}", "MISSED: often"):
        eventually(lambda text=text: hook.having(text), text)


def test_a_deadline_that_history_says_will_be_missed_is_told_before_it_passes(alerting, hook):
    tree = serial("root", gated("a"), job("b", deadline="1h"))
    alerting.open("a")
    alerting.wait(alerting.launch(tree))
    with closing(sqlite3.connect(alerting.home / "wloadctl.db", timeout=60)) as store, store:
        store.execute("UPDATE attempts SET started_at = started_at - 7200 WHERE node = 'a'")
    (alerting.folder / "open.a").unlink()
    run = alerting.launch(tree)
    (message,) = eventually(lambda: hook.messages)
    assert "LATE: plan" in message and "b: it is expected to pass at" in message
    assert alerting.json("status", run)["at_risk"] == ["b"]


def test_the_outbox_survives_a_crash(alerting, hook):
    hook.status = 503
    alerting.run(job("a", "false"))
    eventually(lambda: hook.refused)
    assert "1 alerts for ops wait" in alerting.out("doctor", code=1)
    alerting.crash()
    hook.status = 200
    alerting.start()
    eventually(lambda: not outbox(alerting))
    assert hook.having("plan a failed")


@pytest.mark.parametrize("limit", [2000, 700])
def test_a_message_is_fitted_to_its_channel_and_keeps_its_advice(wl, hook, limit):
    limiting = f"from apprise.plugins.custom_json import NotifyJSON; NotifyJSON.body_maxlen = {limit}"
    tamper(wl, limiting, COURIER)
    wl.configure(table("notify.ops", url=hook.url))
    wl.run(parallel("root", *(job(name, "seq -f %0150g 20; exit 1") for name in ("first", "second"))))
    (message,) = hook.messages
    assert len(message) <= limit
    for words in ("first: exit 1", "second: exit 1", "When the cause is mended: wloadctl", "Shortened to fit"):
        assert words in message


def test_a_refused_alert_holds_up_no_other_and_is_set_aside_once_a_later_one_got_through(alerting, hook):
    hook.refuses = lambda text: "poison" in text
    alerting.launch(job("poison", "false"), name="one")
    eventually(lambda: hook.refused)
    assert outbox(alerting) == ["ops"]
    alerting.launch(job("other", "false"), name="two")
    eventually(lambda: not outbox(alerting))
    assert len(hook.having("other")) == 1
    report = alerting.out("doctor", code=1)
    assert "set aside" in report and "400" in report and "one, run 1: poison: exit 1" in report
    alerting.call("notify", "test", "ops")
    assert "set aside" not in alerting.out("doctor", code=None) and "cleared 1" in alerting.out("audit")


def test_an_outage_sets_nothing_aside(alerting, hook):
    hook.status = 503
    for name in ("one", "two"):
        alerting.wait(alerting.launch(job(f"of_{name}", "false"), name=name))
    eventually(lambda: hook.refused >= 2)
    hook.status = 200
    alerting.call("daemon", "reload")
    eventually(lambda: not outbox(alerting))
    assert len(hook.having("of_one")) == len(hook.having("of_two")) == 1


def test_one_bad_address_gives_the_others_no_copies_and_is_named(wl):
    with smtp() as mailbox:
        wl.configure(table("notify.ops", url=f"{mailbox.url},gone@example.org,dba@example.org"))
        wl.run(job("a", "false"))
        assert not outbox(wl)
        assert sorted(mail["To"] for mail in mailbox.mails) == ["dba@example.org", "ops@example.org"]
        assert "gone@example.org" in wl.out("doctor", code=1)


def test_a_channel_that_never_answers_holds_up_no_run_and_no_other_channel_and_is_mended_by_a_reload(wl, hook):
    tamper(wl, "from wloadctl.daemon.alerts import courier, sender; sender.FIRST_RETRY = 600; courier.PATIENCE = 8")
    with mute_port() as port, webhook() as mended:
        working = table("notify.ops", url=hook.url)
        wl.configure(table("notify.dead", url=f"json://127.0.0.1:{port}/?rto=1000") + working)
        wl.start().run(job("a", "false"))
        eventually(lambda: outbox(wl) == ["dead"])
        assert hook.having("plan a failed") and wl.run(job("b"), "--date", "2027-01-04")["state"] == "succeeded"
        eventually(lambda: "cannot deliver to dead: no answer" in (wl.home / "daemon.log").read_text())
        eventually(lambda: wl.processes() == [wl.daemon.pid], "the courier is gone")
        wl.configure(table("notify.dead", url=mended.url) + working)
        wl.call("daemon", "reload")
        eventually(lambda: mended.having("plan a failed"))


def test_one_courier_looks_at_the_url_and_delivers_whatever_its_libraries_print(wl, hook):
    tamper(wl, f"print('noise'); print('started', file=open({str(wl.folder / 'journal')!r}, 'a'), flush=True)", COURIER)
    wl.configure(table("notify.ops", url=hook.url))
    wl.run(job("a", "false"))
    assert hook.having("plan a failed") and wl.journal == ["started"]


def test_a_courier_that_dies_gives_its_last_words_as_the_problem(wl, hook):
    tamper(wl, "import os; os.write(2, b'Traceback\\nout of luck\\n'); os._exit(1)", COURIER)
    wl.configure(table("notify.ops", url=hook.url))
    assert wl.json("notify", "test", code=1)[0]["problem"] == "out of luck"


def test_an_alert_goes_out_even_if_its_details_cannot_be_read(alerting, hook):
    find = 'log="${WLOADCTL_RECORD%record}log"; echo x; until [ -s "$log" ]; do sleep 0.02; done'
    alerting.run(job("a", f'{find}; rm "$log"; mkdir "$log"; exit 1'), code=None)
    eventually(lambda: hook.having("FAILED: plan, run 1: a: exit 1"))


def test_the_heartbeat_beats_only_while_the_daemon_can_work(wl, hook):
    tamper(wl, "import wloadctl.daemon.alerts.sender as alerts; alerts.TROUBLE_WORTH_TELLING = 0.1")
    heartbeat = table("heartbeat", url=f"http://127.0.0.1:{hook.server_port}/", every=1)
    wl.configure(heartbeat + table("notify.ops", url=hook.url))
    wl.start().launch(gated("a"))
    begun(wl, "a")
    eventually(lambda: hook.fetched >= 2)
    with closing(sqlite3.connect(wl.home / "wloadctl.db", timeout=60)) as store:
        store.execute("BEGIN IMMEDIATE")
        wl.open("a")
        eventually(lambda: hook.having("starts nothing: the store cannot be used: database is locked"))
        beats = hook.fetched
        wl.call("trigger", "plan", code=3)
        assert ping(wl)["trouble"] and hook.fetched == beats
    eventually(lambda: hook.fetched > beats and hook.having("working again"))


def test_a_heartbeat_logs_in_and_its_failure_is_shown_without_its_secrets(wl, hook):
    hook.login = "Basic " + base64.b64encode("etl:p@ss/密".encode()).decode()

    def beat_with(password, port=hook.server_port):
        wl.configure(table("heartbeat", url=f"http://etl:{password}@127.0.0.1:{port}/hunter3", every=1))
        wl.call("daemon", "reload")

    wl.start()
    for password, port, problem in (
        ("hunter2", hook.server_port, "answers 401"),
        ("hunter2", free_port(), "Connection refused"),
        ("hunter2/x", hook.server_port, "write characters such as /"),
    ):
        beat_with(password, port)
        eventually(lambda problem=problem: problem in (ping(wl)["heartbeat_problem"] or ""), problem)
        shown = [wl.out("status"), wl.out("daemon", "status"), wl.out("doctor", code=1)]
        assert all("heartbeat fails" in text and problem in text for text in shown)
        assert "hunter" not in "".join(shown) + (wl.home / "daemon.log").read_text()
    hook.odd_header = "no colon"
    beat_with("p%40ss%2F密")
    eventually(lambda: hook.fetched >= 2)
    assert "heartbeat" not in wl.out("status") + wl.out("doctor", code=None)
    assert "hunter" not in (wl.home / "daemon.log").read_text()


def test_notify_test_says_which_channels_work(wl, hook):
    with webhook() as broken:
        broken.status = 500
        channels = {"ops": hook.url, "broken": broken.url, "odd": "nosuchservice://user:hunter2@127.0.0.1"}
        wl.configure("".join(table(f"notify.{name}", url=url) for name, url in channels.items()))
        assert wl.out("notify", "test", "ops") == "ops: delivered" and hook.having("a test")
        problems = {each["channel"]: each["problem"] for each in wl.json("notify", "test", code=1)}
        assert problems["ops"] is None and "500" in problems["broken"] and "does not understand" in problems["odd"]
        assert "hunter2" not in str(problems)
        assert "did you mean ops" in wl.refusal("notify", "test", "opz")


def test_a_files_name_stays_text_in_an_alert_and_in_every_report(alerting, hook):
    alerting.write("in/a\nFAILED: payroll\x1b[2J\u2028.csv", "")
    each = job("each", "false $(item)", foreach="$(outputs('feed', 'file'))")
    tree = parallel(
        "all", job("load", "false $(file)"), serial("s", tag("filewatch", "feed", progname="in/*", settle=0), each)
    )
    alerting.load(plan("inbox", tree, onfile="in/*", settle=0), name="inbox")
    eventually(lambda: hook.having("load: exit 1") and hook.having("each["))
    views = ["status", "status 1", "status 1 --verbose", "why 1", "runs", "fires inbox", "partitions inbox", "wait 1"]
    shown = [
        alerting.call(*view.split(), code=None)
        for view in (*views, "var list --run 1", "resume 1 --dry-run", "resume 1")
    ]
    for text in (*hook.messages, *(each.stdout + each.stderr for each in shown)):
        assert "\x1b" not in text and not [line for line in text.splitlines() if line.strip().startswith("FAILED: pay")]
    assert hook.having(r"file=" + str(alerting.folder) + r"/in/a\nFAILED: payroll\x1b[2J")


def test_the_advice_works_for_a_job_whose_name_looks_like_an_option(alerting, hook):
    alerting.run(serial("all", job("-rf", "false"), noting("after")))
    (message,) = eventually(lambda: hook.messages)
    (cause,) = alerting.json("why", 1, code=None)["causes"]
    alerting.call(*shlex.split(cause["commands"][0])[1:])
    alerting.call(*shlex.split(message.partition("without it: wloadctl")[2].splitlines()[0]))
    eventually(lambda: alerting.journal == ["after"])


def test_a_calendar_that_has_run_out_since_its_plan_was_loaded_is_told_of(wl, hook):
    wl.configure(table("notify.ops", url=hook.url) + "[calendar.office]\nholidays = [2999-01-01]\n")
    wl.start().load(plan("p", job("a"), calendar="office"), name="p")
    assert not wl.json("status")["calendars"]
    wl.configure(table("notify.ops", url=hook.url) + "[calendar.office]\nholidays = [2020-01-01]\n")
    wl.call("daemon", "reload")
    eventually(lambda: hook.having("calendar office has no days off for"))
    assert "For p, calendar office has no days off" in wl.out("status")
