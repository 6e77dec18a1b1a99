"""With no daemon, a command does the work itself."""

import signal

from tests.daemon.rig import begun, node, ping, reach, results_on_disk, table
from tests.installation import eventually, gated, noting
from tests.markup import job, parallel, plan, serial, tag


def begin(wl, name, xml, **environment):
    """It hears Ctrl-C even if the tests themselves run in the background."""
    path = wl.write(f"{name}.xml", xml)
    return wl.spawn(
        "run", path, env=wl.environment | environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )


def telling_who(name, **attributes):
    return job(name, 'echo "$WLOADCTL_JOB $WHO" >> journal', **attributes)


def test_two_runs_share_locks_keep_their_environments_and_the_second_outlives_the_first(wl):
    first = begin(wl, "one", serial("root", gated("a", ostr="ledger"), telling_who("b")), WHO="first")
    begun(wl, "a")
    tree = serial("root", telling_who("c"), gated("d", ostr="ledger"), telling_who("e"))
    second = begin(wl, "two", tree, WHO="second")
    begun(wl, "c second")
    eventually(lambda: "ledger" in node(wl, 2, "d")["reason"])
    wl.open("a")
    assert first.wait() == 0
    begun(wl, "d")
    wl.open("d")
    assert second.wait() == 0
    assert sorted(wl.journal) == ["a", "b first", "c second", "d", "e second"]


def test_the_second_run_goes_on_when_the_first_command_is_killed(wl):
    first = begin(wl, "one", serial("root", gated("a"), noting("never")))
    begun(wl, "a")
    second = begin(wl, "two", serial("root", gated("b"), telling_who("c")), WHO="second")
    begun(wl, "b")
    first.kill()
    first.wait()
    wl.open("a")
    wl.open("b")
    assert (second.wait(), wl.journal) == (0, ["a", "b", "c second"])


def test_ctrl_c_cancels_its_own_run_and_no_other(wl):
    first = begin(wl, "one", tag("try", "root", gated("a"), tag("finally", "last", noting("tidy"))))
    first.stderr.readline()
    begun(wl, "a")
    second = begin(wl, "two", gated("b"))
    begun(wl, "b")
    first.send_signal(signal.SIGINT)
    assert first.wait() == 1
    wl.open("b")
    assert second.wait() == 0
    assert [run["state"] for run in wl.json("runs")] == ["succeeded", "cancelled"]
    assert (wl.journal, wl.processes()) == (["a", "b", "tidy"], [])


def test_a_dropped_terminal_cancels_nothing(wl):
    command = begin(wl, "one", serial("root", gated("a"), noting("b")))
    command.stderr.readline()
    begun(wl, "a")
    command.stderr.close()
    command.send_signal(signal.SIGHUP)
    wl.open("a")
    command.wait()
    assert (wl.json("status", 1)["state"], wl.journal) == ("succeeded", ["a", "b"])


def test_a_daemon_that_starts_takes_the_run_over(wl):
    command = begin(wl, "one", serial("root", gated("a"), telling_who("b")), WHO="command")
    begun(wl, "a")
    wl.environment["WHO"] = "daemon"
    wl.call("daemon", "start")
    assert ping(wl)["running_jobs"] == 1
    wl.open("a")
    assert (command.wait(), wl.journal) == (0, ["a", "b daemon"])


def test_resume_picks_up_a_run_whose_command_was_killed(wl):
    command = begin(wl, "one", serial("root", noting("a"), parallel("both", gated("b"), gated("c")), noting("d")))
    begun(wl, "b", "c")
    command.kill()
    command.wait()
    wl.open("b")
    eventually(lambda: results_on_disk(wl) == 2)
    resumed = wl.spawn("resume", 1)
    reach(wl, 1, b="succeeded", c="running")
    wl.open("c")
    assert (resumed.wait(), sorted(wl.journal)) == (0, ["a", "b", "c", "d"])


def test_it_works_on_its_own_run_and_children_and_starts_nothing_else(live):
    live.load(telling_who("in-child"), name="child")
    other = live.launch(serial("root", gated("a"), noting("never")), name="other")
    begun(live, "a")
    live.call("daemon", "stop")
    live.open("a")
    live.load(plan("timed", noting("never"), schedule="1.days"), name="timed")
    assert begin(live, "own", tag("flow", "call", progname="child"), WHO="command").wait() == 0
    assert live.journal == ["a", "in-child command"]
    assert live.json("status", other)["state"] == "running" and not live.json("runs", "timed")


def test_its_alerts_leave_before_it_exits(wl, hook):
    wl.configure(table("notify.ops", url=hook.url))
    wl.run(job("a", "false"), code=1)
    assert hook.having("plan a failed")
