"""Whatever jobs do, and however many there are, the daemon bears it."""

import fcntl
import os
import re
import resource
import stat
import termios
from contextlib import suppress
from pathlib import Path

from tests.daemon.rig import begun, log_of, ping, put_secret, table
from tests.installation import eventually, gated, noting, outcomes, states
from tests.markup import job, parallel, plan, serial, tag


def memory(pid, kind):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def test_a_gibibyte_with_a_huge_line_is_searched_in_little_memory(live):
    live.run(job("warm", "echo", failedv="[ORA-600]"))
    before = memory(live.daemon.pid, "VmRSS")
    flood = "yes 0123456789abcdef | head -c 924M; head -c 100M /dev/zero | tr '\\0' x; echo ORA-600"
    try:
        result = live.call("run", live.write("flood.xml", job("flood", flood, failedv="[ORA-600]")), code=1)
        assert outcomes(live.json("status", "flood"), "flood") == ["fatal"]
        assert "xxORA-600" in result.stdout and len(result.stdout) < 5000
        assert memory(live.daemon.pid, "VmHWM") - before < 50 << 20
    finally:
        for log in live.home.glob("jobs/*/*.log"):
            log.unlink()


def test_any_bytes_are_fine_in_every_view(wl, hook):
    wl.configure(table("notify.ops", url=hook.url))
    live = wl.start()
    command = r"printf 'WLOADCTL_JOB_RETMSG=\377\000\n\033[31mgood \300\000\033]0;title\007 end\n'; exit 1"
    tree = parallel("root", job("a", command), job("b", condition="getjretmsg('a') == 'x'"))
    report = live.call("run", live.write("plan.xml", tree), code=1).stdout
    assert "good" in report and not {"\0", "\x1b", "\x07"} & set(report)
    assert b"good \xc0\x00" in live.spawn("logs", 1, "a", text=False, errors=None).communicate()[0]
    assert "good" in live.json("logs", 1, "a")["output"]
    assert all(live.out(*view) for view in (["status"], ["status", 1, "--verbose"], ["why", 1]))
    assert "good" in eventually(lambda: hook.messages)[0]


def test_a_job_ends_with_its_command_and_has_no_input_or_terminal_though_the_daemon_has(wl):
    tree = serial(
        "root", job("child", "sleep 1000 &"), job("input", '[ -z "$(cat -)" ]'), job("tty", "! (: </dev/tty)")
    )
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as typed, open(terminal, "rb"):
        typed.write(b"typed\n\x04")
        wl.start(stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        assert wl.run(tree)["state"] == "succeeded"


def test_environment_and_folder_are_the_same_however_a_run_began(live):
    live.environment["ONLY_IN_THE_CLIENT"] = "1"
    command = '(pwd; umask; env | grep -v ^WLOADCTL_ | sort) > "seen.$WLOADCTL_RUNID"'
    live.load(job("a", command), "--schedule", "1.days")
    live.wait(1)
    live.wait(live.out("trigger", "plan"))
    assert live.spawn("run", "plan", cwd="/").wait() == 0
    (seen,) = {(live.folder / f"seen.{run}").read_text() for run in (1, 2, 3)}
    assert seen.startswith(f"{live.folder}\n") and "ONLY_IN_THE_CLIENT" not in seen


def test_two_thousand_jobs_run_at_once_and_leak_no_descriptor(wl):
    def descriptors():
        """The store's connections are pooled, and come and go."""
        links = []
        for path in Path(f"/proc/{wl.daemon.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                links.append(os.readlink(path))
        return sum("wloadctl.db" not in link for link in links)

    wl.configure(table("queue.default", slots=2000))
    os.mkfifo(wl.folder / "gate")
    usual = 1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    wl.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, usual)).run(job("warm"))
    before = descriptors()
    with open(wl.folder / "gate", "r+b", buffering=0) as gate:
        run = wl.launch(job("a", "exec 3<gate; echo >> journal; read line <&3", splitcount=2000))
        eventually(lambda: len(wl.journal) == 2000)
        assert ping(wl)["running_jobs"] == 2000
        gate.write(b"\n" * 2000)
        assert wl.wait(run)["state"] == "succeeded"
    eventually(lambda: descriptors() <= before, "the descriptors are given back")
    eventually(lambda: wl.processes() == [wl.daemon.pid], "the keepers and their nursery go away")


def test_tail_and_follow_read_only_the_end_of_a_huge_log(live):
    hole = 'truncate -s 5G ${WLOADCTL_RECORD%.record}.log; printf "\\none\\ntwo\\n"; echo a >> journal'
    run = live.launch(job("a", f"{hole}; until [ -e open.a ]; do sleep 0.02; done; echo three"))
    begun(live, "a")
    assert live.out("logs", run, "a", "--tail", 2) == "one\ntwo"
    follower = live.spawn("logs", run, "a", "--tail", 1, "--follow")
    assert follower.stdout.readline() == "two\n"
    assert int(re.search(r"rchar: (\d+)", Path(f"/proc/{follower.pid}/io").read_text())[1]) < 50 << 20
    live.open("a")
    assert (follower.stdout.read(), follower.wait()) == ("three\n", 0)


def test_a_jobs_environment_and_descriptor_limit_are_as_the_daemon_was_given_them(wl):
    wl.environment = {name: value for name, value in wl.environment.items() if not name.startswith(("LC_", "LANG"))}
    usual = 1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert wl.spawn("daemon", "start", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, usual)).wait() == 0
    wl.run(job("a", 'echo "[$LC_CTYPE]" >> journal; ulimit -n >> journal'))
    assert wl.journal == ["[]", "1024"]


def test_a_secret_is_in_no_table_argument_view_or_alert(wl, hook):
    secret = "hunter2-8f3a"
    put_secret(wl, "DB", secret)
    wl.configure(table("notify.ops", url=hook.url))
    command = """echo "WLOADCTL_JOB_RETMSG=$(secret('DB'))"; echo "as $PASSWORD"; exit 1"""
    tree = parallel(
        "root",
        gated("a", command, env="PASSWORD=$(secret('DB'))"),
        tag("filewatch", "b", progname="open.a", condition="getjretmsg('a') != 'x'"),
    )
    run = wl.start().launch(tree)
    begun(wl, "a")
    for pid in wl.processes():
        with suppress(OSError):
            assert secret not in Path(f"/proc/{pid}/cmdline").read_text()
    wl.open("a")
    views = [["status", run, "-v"], ["wait", run], ["logs", run, "a"], ["why", run], ["audit"], ["show", "plan"]]
    shown = [wl.out(*view, *form, code=None) for view in views for form in ([], ["--json"])]
    (alert,) = eventually(lambda: hook.messages)
    assert "as ***" in alert and secret not in "".join([alert, *shown])
    holders = [path for path in wl.home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert holders == [wl.home / "secrets/DB"]


def test_a_followed_secret_is_masked_when_it_is_printed_in_two_halves(live):
    put_secret(live, "DB", "hunter2")
    run = live.launch(job("a", "printf 'one\\nhun'; until [ -e open.a ]; do sleep 0.02; done; echo ter2"))
    follower = live.spawn("logs", run, "a", "--follow")
    assert follower.stdout.readline() == "one\n"
    live.open("a")
    assert follower.stdout.read() == "***\n"


def test_a_run_keeps_its_plan_through_an_edit_a_bad_load_and_a_crash(live):
    run = live.launch(plan("plan", serial("root", gated("a"), noting("old"))))
    live.load(plan("plan", serial("root", noting("a"), noting("new"))))
    live.refusal("load", live.write("plan.xml", "<serial>"))
    live.crash()
    live.start().open("a")
    assert list(states(live.wait(run))) == ["root", "a", "old"]
    live.call("run", "plan")
    assert live.journal == ["a", "old", "a", "new"]


def test_the_home_and_its_socket_are_private_whatever_the_umask_and_the_length_of_the_path(wl):
    home = wl.folder / ("long" * 50) / ("home" * 50)
    wl.environment["WLOADCTL_HOME"] = str(home)
    assert wl.spawn("daemon", "start", umask=0).wait() == 0
    assert wl.run(noting("a"))["state"] == "succeeded"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home, home / "control.sock")] == [0o700, 0o600]


def test_a_log_keeps_no_secret_once_that_has_been_changed_and_a_view_masks_the_present_ones(wl):
    put_secret(wl, "DB", "old-dummy")
    wl.run(job("a", 'echo "$PW, other-dummy"', env="PW=$(secret('DB'))"))
    put_secret(wl, "DB", "other-dummy")
    assert wl.out("logs", 1, "a") == "***, ***" and log_of(wl, b"dummy").read_text() == "***, other-dummy\n"


def test_masking_changes_no_data_and_only_an_attempts_own_secret_is_fatal(wl):
    put_secret(wl, "PORT", "5432")
    telling = "echo WLOADCTL_JOB_RETMSG=954321; echo rows=154320 >> $WLOADCTL_OUTPUT"
    using = job("use", "echo $(getjretmsg('other')) $(output('other', 'rows')) >> journal")
    run = wl.run(serial("all", job("other", telling), using, job("own", telling, env="P=$(secret('PORT'))")))
    assert wl.journal == ["954321 154320"] and "its message holds the value of its secret" in run["nodes"][3]["reason"]


def test_a_job_prints_in_its_inherited_logencoding(wl):
    (wl.folder / "printed").write_bytes("WLOADCTL_JOB_RETMSG=目录\n".encode("gbk") + "错误\n".encode("gbk"))
    using = job("use", "echo $(getjretmsg('a')) >> journal")
    gbk = serial("gbk", job("a", "cat printed", warnningv="[错误]"), using, logencoding="GBK")
    run = wl.run(serial("all", gbk, job("plain", "echo WLOADCTL_JOB_RETMSG=$(tail -1 printed)")))
    assert (wl.journal, wl.out("logs", 1, "a", "--tail", 1)) == (["目录"], "错误")
    assert [hit["node"] for hit in wl.json("grep", "错误")] == ["a"]
    assert states(run)["a"] == "warning" and "its message is not in utf-8" in run["nodes"][-1]["reason"]
    assert "cannot be read line by line" in wl.refusal("check", wl.write("bad.xml", job("a", logencoding="UTF-16")))
