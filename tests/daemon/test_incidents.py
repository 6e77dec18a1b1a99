"""Which incidents a daemon opens and closes on a pager."""

import pytest

from tests.daemon.rig import begun, ssh_agent, table, tamper
from tests.installation import eventually, gated
from tests.markup import job, parallel
from tests.servers.receivers import Pagers, serving
from tests.servers.sshd import sshd


@pytest.fixture
def pager(wl):
    with serving(Pagers()) as server:
        tamper(wl, Pagers.REDIRECT.format(port=server.server_port), program="wloadctl.daemon.alerts.courier")
        wl.configure(table("notify.ops", url="pagerduty://routing@key"))
        yield server


def fail(wl, name):
    return wl.wait(wl.launch(job(f"of_{name}", f"test -e {name}.mended"), name=name))["run"]


def mend(wl, name, run):
    wl.write(f"{name}.mended", "")
    wl.call("resume", run)


def actions(pager):
    return [action for action, _, _ in pager.events]


def test_a_recovery_closes_its_own_incident_and_no_other_even_after_a_crash(wl, pager, hook):
    wl.configure(table("notify.ops", url="opsgenie://key") + table("notify.chat", url=hook.url))
    wl.start()
    first, _ = fail(wl, "one"), fail(wl, "two")
    eventually(lambda: len(pager.open) == 2 and hook.having("of_two"))
    wl.crash()
    mend(wl.start(), "one", first)
    eventually(lambda: "close" in actions(pager))
    (left,) = pager.open
    assert "of_two" in left and "of_one" not in left


def test_the_failures_of_a_run_share_an_incident_and_one_after_a_repair_pages_again(wl, pager, hook):
    wl.configure(table("notify.ops", url="pagerduty://routing@key") + table("notify.chat", url=hook.url))
    tree = parallel("root", job("a", "test -e plan.mended"), job("b", "test -e plan.mended"))
    run = wl.start().wait(wl.launch(tree))["run"]
    eventually(lambda: pager.open)
    wl.call("resume", run, code=1)
    eventually(lambda: len(pager.open) == 2)
    wl.write("plan.mended", "")
    wl.call("trigger", "plan")
    eventually(lambda: not pager.open and hook.having("RECOVERED"))
    assert len({key for _, key, _ in pager.events}) == 2
    assert hook.having("RECOVERED")[0].count("it has now ended") == 1


def test_after_an_outage_an_incident_is_opened_before_it_is_closed(wl, pager):
    pager.refuses = lambda text: True
    wl.start()
    run = fail(wl, "one")
    eventually(lambda: pager.refused)
    mend(wl, "one", run)
    fail(wl, "two")
    pager.refuses = lambda text: False
    wl.call("daemon", "reload")
    eventually(lambda: len(pager.events) == 3)
    assert len(pager.open) == 1 and "of_two" in pager.open[0]
    assert "set aside" not in wl.out("doctor", code=None)


def test_an_incident_that_is_refused_holds_up_no_other_and_is_tried_until_it_is_taken(wl, pager):
    pager.refuses = lambda text: "of_poison" in text
    wl.start()
    fail(wl, "poison")
    eventually(lambda: pager.refused)
    fail(wl, "other")
    (other,) = eventually(lambda: pager.open)
    assert "of_other" in other and "for ops wait" in wl.out("doctor", code=1)
    pager.refuses = lambda text: False
    wl.call("daemon", "reload")
    eventually(lambda: len(pager.open) == 2)


def test_a_run_of_a_file_that_passes_closes_the_incident_of_the_one_that_failed(wl, pager):
    wl.run(job("a", "false"))
    assert len(pager.open) == 1
    wl.run(job("a", "true"))
    assert actions(pager) == ["open", "close"] and not pager.open


def test_a_silent_agent_opens_an_incident_which_closes_when_it_answers(wl, pager):
    with sshd() as host:
        wl.configure(table("notify.ops", url="pagerduty://routing@key") + ssh_agent("far", host))
        run = wl.start().launch(gated("a", agentid="far", workdir=wl.folder))
        begun(wl, "a")
        host.stop()
        (incident,) = eventually(lambda: pager.open)
        assert "agent far does not answer" in incident and '"critical"' in incident
        host.start()
        eventually(lambda: not pager.open)
        wl.open("a")
        assert wl.wait(run)["state"] == "succeeded"


def test_a_recovery_leaves_open_what_it_does_not_mend(wl, pager):
    run = wl.start().launch(gated("a", "test -e plan.mended", warnafter=0.1))
    eventually(lambda: pager.open)
    wl.open("a")
    wl.wait(run)
    mend(wl, "plan", run)
    eventually(lambda: "close" in actions(pager))
    (late,) = pager.open
    assert "LATE" in late and '"warning"' in late


def test_each_test_opens_an_incident_of_its_own(wl, pager):
    wl.configure(table("notify.ops", url="opsgenie://key"))
    assert [wl.out("notify", "test") for _ in range(2)] == ["ops: delivered"] * 2
    assert len(pager.open) == 2 and "Nothing is wrong" in pager.open[0]
