import random
import re
from datetime import UTC, datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from tests.installation import eventually
from tests.servers.cron import debians_cron
from wloadctl.errors import Refusal
from wloadctl.importers import crontab
from wloadctl.importers.command_names import name_of_command
from wloadctl.plan.reader import read_plan


@pytest.fixture
def table(importing):
    def convert(text, system=False, encoding=None, cron=None, file="crontab"):
        return importing(crontab.convert, file, text, system, encoding, cron)

    return convert


def test_commands_mean_what_they_meant_to_cron(wl):
    (wl.folder / "elsewhere").mkdir()
    wl.environment["HOME"] = str(wl.folder / "elsewhere")
    wl.write(
        "crontab",
        "1 1 * * * echo \"$PATH $PWD [$PAD] $(basename $(pwd)) $((1 + 2)) 5\\%\" '<&]]>' # --why\n"
        "SHELL=/bin/bash\nPAD = ' a $(b) '\nPATH=/bin:/opt/x\n"
        '2 1 * * * [[ -n $PAD ]] && echo "$PATH [$PAD]" && cat # read%it\'s $HOME%%100\\%%\n',
    )
    first, second = wl.json("import", "crontab", "crontab", "--out", "out")["plans"]
    wl.call("run", f"out/{first}.xml"), wl.call("run", f"out/{second}.xml")
    assert wl.out("logs", 1, first) == f"/usr/bin:/bin {wl.folder}/elsewhere [] elsewhere 3 5% <&]]>"
    assert wl.out("logs", 2, second) == "/bin:/opt/x [ a $(b) ]\nit's $HOME\n\n100%"


def test_what_debians_cron_runs_and_cannot_run_is_the_same_after_the_import(wl):
    home = wl.folder / "elsewhere"
    for name, mode in (("on.sh", 0o755), ("off.sh", 0o644)):
        wl.write(f"elsewhere/{name}", f"#!/bin/sh\necho {name} ran\n").chmod(mode)
    commands = {
        "./on.sh": "on.sh ran",
        "./off.sh": "",
        f"{home}/off.sh now": "",
        "on.sh": "",
        "echo $SHELL $CRON_TZ $PWD": f"/bin/sh Asia/Tokyo {home}",
        r"printf '[\%s]' 'a\\b' 'c\d' 'e\\\%'": r"[a\b][c\d][e\%]",
    }
    lines = [f"@reboot root {command} > out.{n} 2>/dev/null; echo $? >> out.{n}" for n, command in enumerate(commands)]
    text = "\n".join([f"HOME={home}", "CRON_TZ=Asia/Tokyo", *lines, ""])

    def results():
        found = [path.read_text() for path in sorted(home.glob("out.*"))]
        return len(found) == len(commands) and all(re.search(r"\d\n\Z", each) for each in found) and found

    with debians_cron(wl.write("system", text)):
        theirs = eventually(results)
    assert [re.sub(r"\s*\d+\n\Z", "", each) for each in theirs] == list(commands.values())
    for path in home.glob("out.*"):
        path.unlink()
    wl.environment["SHELL"] = "/bin/bash"
    wl.write("crontab", text.replace("@reboot root", "@reboot"))
    for name in wl.json("import", "crontab", "crontab", "--cron", "debian", "--out", "out", code=1)["plans"]:
        wl.call("run", f"out/{name}.xml")
    assert results() == theirs


def test_cron_tz_needs_to_know_its_cron(table):
    text = "# first\nCRON_TZ=Asia/Tokyo\n0 9 * * * ./a"
    with pytest.raises(Refusal, match=r"crontab:2: .*--cron cronie.*--cron debian"):
        table(text)
    assert table(text, cron="cronie").stage().play(80000).starts("a") == [0]
    debian = table(text, cron="debian")
    assert debian.noted("ignored CRON_TZ") and debian.stage().play(80000).starts("a") == [9 * 3600]


def test_the_report_tells_of_the_variables_that_cron_reads_elsewhere(table):
    assert table("0 1 * * * ./a", cron="debian").noted("/etc/environment")
    assert "/etc/environment" in table("0 1 * * * ./a").report["next"][0]


def test_a_files_place_says_that_it_has_users_and_its_name_that_it_may_be_switched_off(table):
    for file in ("etc/crontab", "cron.d/etl"):
        with pytest.raises(Refusal, match="add --system"):
            table("0 1 * * * echo ./a", file=file)
    assert not table("0 1 * * * etl ./a", system=True, file="cron.d/etl").noted("switched off")
    assert table("0 1 * * * etl ./a", system=True, file="cron.d/etl.disabled").noted("switched off")


def test_a_file_that_debians_cron_ignores_as_a_whole_is_noted(table):
    good = "0 1 * * * ./a\n@reboot ./b\n"
    assert not table(good + "# the end", cron="debian").noted("whole file")
    for text, words in {
        good.strip(): "no line end",
        good + "61 1 * * * ./c\n": "line 3",
        "x\n" + good: "line 1",
    }.items():
        assert words in table(text, cron="debian").noted("whole file")[0]


@pytest.mark.parametrize(
    "command", ["cd /srv && ./a", "sh a.sh", "odd -x y", "odd  ", "for a in 1; do ./a; done", "A=1 ./a"]
)
def test_an_ordinary_first_word_is_not_suspected_of_being_a_user(table, command):
    assert table(f"0 1 * * * {command}").notes == []


def random_field(chance, low, high):
    first, last = sorted(chance.randint(low, high) for _ in range(2))
    step = chance.randint(2, 5)
    return chance.choice(["*", "*", f"*/{step}", f"{first}", f"{first},{last}", f"{first}-{last}/{step}"])


@pytest.mark.parametrize("seed", range(3))
def test_a_random_crontab_is_due_when_cronsim_says_for_a_year(table, tmp_path, seed):
    chance, lines, expected = random.Random(seed), [], {}
    for number in range(8):
        zone = chance.choice(["UTC", "Europe/Berlin", "America/New_York"])
        days = [random_field(chance, *ends) for ends in ((1, 28), (1, 12), (0, 7))]
        fields = [str(chance.randint(0, 59)), chance.choice(["2", "0,23", "*/9", "1-3"]), *days]
        lines += [f"CRON_TZ={zone}", chance.choice([" ", "\t", "  "]).join([*fields, f"./job{number}.sh"])]
        expected[f"job{number}"] = " ".join(fields), ZoneInfo(zone)
    table("\n".join(lines), cron="cronie")
    start, end = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2027, 2028))
    for name, (text, zone) in expected.items():
        theirs = (each.timestamp() for each in CronSim(text, datetime.fromtimestamp(start, zone)))
        options = read_plan(str(tmp_path / f"out/{name}.xml"), {}).options
        ours = [start]
        while (due := options.schedule[0].next_after(ours[-1], options.timezone, 0)) < end:
            ours.append(due)
        assert ours[1:] == sorted(set(takewhile(end.__gt__, theirs))), text


def test_what_was_missed_is_not_caught_up(table):
    stage = table("30 2 * * * ./a.sh").stage()
    stage.crash(downtime=2 * 86400)
    assert stage.play(86400).starts("a") == [2 * 86400 + 9000]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("@reboot ./a", "@reboot"),
        ("MAILTO=ops\n0 1 * * * ./a", "MAILTO=ops"),
        ("RANDOM_DELAY=5\n0 1 * * * ./a", "RANDOM_DELAY"),
        ("A.B=1\n0 1 * * * ./a", "A.B"),
        ("0 1 * * * ./a >/dev/null 2>&1", ">/dev/null keeps output"),
        ("0 1 * * * ./a 2>&1 | logger -t a", "logger"),
        ("0 1 * * * flock -n /tmp/l ./a", "flock"),
        ("0 1 * * * ./a &", "final &"),
        ("0 1 * * * ./a $(date +%F)", "% after date"),
        ("0 1 * * * -n ./a", "option -n"),
        ("0 1 * * * root ./a", "--system"),
        ("0 1 * * * etl_7 cd /srv; ./a", "etl_7 is taken for the command"),
        ("0 1 * * * sync /srv/a", "sync is taken for the command"),
        (r"0 1 * * * ./a \\n", "--cron debian"),
        ("*/5 * * * * ./a", "no longer overlap"),
        ("6~15 1 * * * ./a", "at random"),
        ("*/90 1 * * * ./a", "meant */60"),
        ("0 0 31 2 * ./a", "has no schedule"),
        ("0 1 * * * ./a \x1b", "control character"),
    ],
)
def test_a_difference_is_in_the_report_and_in_the_plan(table, line, words):
    imported = table(f"# first\n{line}\n")
    assert imported.noted(words)[0].startswith("2: ")
    assert "<!-- NOTE: " in "".join(imported.plans.values())


def test_a_plain_entry_has_no_notes_and_keeps_its_comment(table):
    imported = table("# m h dom mon dow command\n# Nightly\n0 1 * * * ./a '>' 2>&1\n@weekly ./b\n")
    assert imported.notes == []
    assert "<jobdesc>Nightly</jobdesc>" in imported.plans["a"]


def test_an_unknown_zone_is_not_replaced_by_the_hosts(table):
    assert "<schedule>" not in table("CRON_TZ=Mars/Base\n0 1 * * * ./a", cron="cronie").plans["a"]


def test_a_line_that_cannot_be_read_is_a_job_that_fails(wl):
    wl.write("crontab", "0 1 * * * ./a\n0 1 * * ./short.sh\n")
    report = wl.json("import", "crontab", "crontab", "--out", "out", code=1)
    assert [note["line"] for note in report["notes"]] == [2]
    wl.call("run", f"out/{report['plans'][1]}.xml", code=1)
    assert "was not imported" in wl.out("logs", 1, report["plans"][1])


def test_a_system_table_runs_each_job_as_its_user(table):
    imported = table("0 1 * * * www-data ./a\n@daily root ./b\n", system=True)
    assert imported.config["agent"]["as-www-data"] == {"kind": "local", "user": "www-data"}
    assert "<agentid>as-root</agentid>" in imported.plans["b"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd /srv && nice -n 5 python3 manage.py clearsessions --all", "manage-clearsessions"),
        ("test -x /usr/sbin/anacron || ( cd / && run-parts --report /etc/cron.daily )", "cron.daily"),
        ("/usr/bin/flock -n /tmp/a.lock timeout 5m $HOME/bin/load.sh > /tmp/log", "load"),
        ("LANG=C sudo -u etl bash -c '/opt/pull.sh'", "pull"),
        ("cd /", "job"),
    ],
)
def test_a_plan_is_named_after_the_program_that_does_the_work(command, name):
    assert name_of_command(command) == name


def test_names_and_plans_do_not_depend_on_the_order_of_the_lines(table):
    lines = ["0 1 * * * ./a.sh", "30 2 * * * ./a.sh", "30 2 * * 1 ./a.sh -x", "@daily ./b.sh"]
    first = table("\n".join(lines)).plans
    assert {"a-0100", "b"} < first.keys()
    assert table("\n\n".join(reversed(lines))).plans == first


def test_files_from_windows_are_read_alike(table):
    text = "A=é\n0 1 * * * ./a\n"
    plain = table(text).plans
    assert table(text.replace("\n", "\r\n").encode("utf-8-sig")).plans == plain
    assert table(text.encode("utf-16"), encoding="utf-16").plans == plain
    with pytest.raises(Refusal, match=r"crontab:1: .*--encoding"):
        table(text.encode("cp1252"))


def test_more_settings_than_a_job_can_have_are_refused(table):
    with pytest.raises(Refusal, match="crontab:999: a job can have at most"):
        table("".join(f"A{number}=1\n" for number in range(5000)))
