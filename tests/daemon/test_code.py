"""A version's code and a job's container, through the real command and daemon."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.api.listener import Listener
from tests.daemon.rig import begun, node, put_secret, share, ssh_agent, stands_by, table
from tests.installation import eventually, gated, noting, outcomes
from tests.markup import job, plan, serial
from tests.servers.podman import podman
from tests.servers.sshd import sshd
from wloadctl.code.objects import PIECE

STEP = "$(code)/step.sh"


@pytest.fixture(scope="module")
def host():
    with sshd() as server:
        yield server


def night(**attributes):
    return plan("night", serial("all", job("a", STEP), gated("gate"), job("b", STEP), **attributes), code="scripts")


def release(wl, word, *words, **attributes):
    wl.write("scripts/step.sh", f"echo {word} >> journal\n")
    return wl.load(night(**attributes), *words, name="night")


def steps(wl):
    return " ".join(each for each in wl.journal if each != "gate")


def held_codes(jobs):
    return {each.name for each in jobs.glob(".code/*") if each.is_dir()}


def stored(wl, query):
    with closing(sqlite3.connect(wl.home / "wloadctl.db")) as connection, connection:
        return connection.execute(query).fetchone()


def test_ci_deploys_to_a_host_with_no_scripts_deploys_again_in_mid_run_and_rolls_back(tmp_path, host):
    with closing(Listener(tmp_path, below=ssh_agent("far", host))) as site:
        ci = site.open_for_business().laptop(site.tokens["admin"])

        def deploy(word, *words):
            loaded = release(ci, word, "--folder", site.folder, *words, agentid="far", workdir=site.folder)
            shutil.rmtree(ci.folder / "scripts")
            return loaded

        deploy("old")
        run = ci.out("trigger", "night")
        eventually(lambda: "gate" in site.journal)
        assert "+echo new >> journal" in deploy("new", "--dry-run")["difference"]["lines"]
        assert stored(site, "SELECT count(*) FROM codes") == (1,)
        assert [deploy("new")["new_version"] for _ in range(2)] == [True, False]
        site.crash()
        site.start().open("gate")
        assert (ci.wait(run)["version"], ci.json("run", "night")["version"]) == (1, 2)
        ci.call("rollback", "night")
        assert ci.json("run", "night")["version"] == 3 and steps(site) == "old old new new old old"
        eventually(lambda: held_codes(host.records) == {ci.json("versions", "night")[0]["code"]})
        assert not held_codes(site.home / "jobs")
        ci.call("unload", "night")
        eventually(lambda: not held_codes(host.records))


def test_a_standby_has_the_code_and_so_has_a_backup_of_its_database(wl, another, database_server, host):
    standby = share(wl, another, database_server.database(), ssh_agent("far", host))
    wl.write("scripts/large", os.urandom(PIECE).hex())
    release(wl.start(), "old", agentid="far", workdir=wl.folder)
    run = wl.out("trigger", "night")
    eventually(lambda: "gate" in wl.journal)
    release(wl, "new")
    assert stands_by(standby.start())
    wl.crash()
    shutil.rmtree(wl.folder / "scripts"), shutil.rmtree(host.records / ".code")
    wl.open("gate")
    assert "was removed" in node(standby, standby.wait(run)["run"], "gate")["reason"]
    standby.call("resume", run)
    standby.call("prune", "--days", 0)
    standby.call("backup", "backup.db")
    (third := another("third")).call("restore", "backup.db")
    third.call("run", "night")
    assert steps(wl) == "old old new new"


def test_a_run_of_a_file_keeps_its_code_until_asked_and_leaves_no_copy(wl):
    wl.write("scripts/step.sh", "echo old >> journal; exit 1")
    wl.run(plan(None, job("a", STEP), code="scripts"), code=1)
    wl.write("scripts/step.sh", "echo new >> journal")
    assert "scripts has changed, and the run keeps its own copy" in wl.call("resume", 1, code=1).stderr
    attempts = wl.json("resume", 1, "--latest-plan")["nodes"][0]["attempts"]
    assert steps(wl) == "old old new" and len({each["code"] for each in attempts}) == 2
    assert not held_codes(wl.home / "jobs")


def test_an_edit_that_is_not_loaded_is_pointed_out(wl):
    wl.open("gate"), release(wl, "old"), wl.call("run", "night")
    wl.write("scripts/step.sh", "echo edited")
    assert "scripts has changed since night was loaded" in wl.out("doctor", code=1)
    assert "`load` it first" in wl.refusal("rerun", 1, "b", "--latest-plan")


def test_diff_names_every_file_and_shows_what_it_can(wl):
    for name, text in {"gone": "bye\n", "binary": "\0", "ends": "a\n", "kind/x": "x", "same": "same"}.items():
        wl.write(f"scripts/{name}", text)
    release(wl, "old")
    (wl.folder / "scripts/gone").unlink(), shutil.rmtree(wl.folder / "scripts/kind")
    for name, text in {"binary": "\0\0", "ends": "a\r\n", "kind": "\033[2J", "z/long": "line\n" * 10_000}.items():
        wl.write(f"scripts/{name}", text)
    (wl.folder / "scripts/same").chmod(0o755), (wl.folder / "scripts/empty").mkdir()
    release(wl, "new")
    text = wl.out("diff", "night")
    for words in (
        *("-bye", "-echo old >> journal\n+echo new", "binary differs, and is not shown", "only in its line ends"),
        *("same was a file with no run bit, and is a file with a run bit", "cut here, at 10,000 lines"),
        *("added in the code: empty/, kind, z/long", "removed in the code: gone, kind/x"),
        "changed in the code: binary, ends, same, step.sh",
    ):
        assert words in text
    assert "\033" not in text


def test_plans_and_deploys_share_what_they_have_in_common(live):
    for number in range(100):
        live.write(f"estate/scripts/{number % 10}/{number}.sql", os.urandom(5000).hex())
        live.write(f"estate/{number}.xml", plan(None, job("a"), code="scripts"))
    live.write("estate/scripts/pom.xml", "<project/>"), live.write("estate/scripts/bad.xml", "{{ template }}")
    assert len(live.json("load", "estate")) == 100
    size = "SELECT sum(length(content)) FROM code_objects"
    (first,) = stored(live, size)
    live.write("estate/scripts/3/3.sql", "select 1")
    assert all(each["new_version"] for each in live.json("load", "estate"))
    assert 1_000_000 < first < 1_020_000 and stored(live, size)[0] - first < 3000


def test_a_broken_plan_in_a_folder_of_code_is_refused_and_not_pruned(wl):
    wl.write("estate/a.xml", plan(None, job("a"), code="scripts")), wl.write("estate/scripts/b.xml", job("b"))
    assert len(wl.json("load", "estate")) == 2
    wl.write("estate/scripts/b.xml", "<?xml version='1.0'?>\n<!-- <old> -->\n<sh><name>b</sh>")
    assert "b.xml:3" in wl.refusal("load", "estate", "--prune") and len(wl.json("plans")) == 2


def test_a_folder_that_the_daemon_lacks_matters_only_to_jobs_on_the_host(wl):
    for image, is_noted in (("etl:1", False), ("none", True)):
        done = wl.call("load", wl.write("p.xml", job("a", image=image)), "--folder", "/no/where", "--dry-run")
        assert ("host lacks" in done.stderr) is is_noted


def test_old_code_is_pruned_and_a_rollback_to_it_says_so(live):
    live.open("gate"), live.write("scripts/shared/lib.sh", "of every version")
    for version in range(1, 14):
        release(live, f"v{version}")
        if version == 2:
            live.call("run", "night")
    live.call("prune", "--days", 0)
    assert [each["version"] for each in live.json("versions", "night") if each["code_pruned"]] == [3, 1]
    assert stored(live, "SELECT count(*) FROM code_objects") == (11 * 2 + 2,)
    assert "pruned" in live.out("versions", "night") and "has been pruned" in live.out("diff", "night", 3, 4)
    assert "the code of version 3 of night has been pruned" in live.refusal("rollback", "night", "--to", 3)
    live.call("rerun", 1, "b"), live.wait(1)
    release(live, "v3"), release(live, "v14")
    live.call("rollback", "night", "--to", 3), live.call("run", "night")
    assert steps(live) == "v2 v2 v2 v3 v3"


def test_a_prune_takes_nothing_from_a_load_that_is_under_way(live):
    live.write("scripts/large", os.urandom(24 * PIECE).hex())
    load = live.spawn("load", live.write("plan.xml", plan(None, job("a", "wc -c < $(code)/large"), code="scripts")))
    while load.poll() is None:
        live.call("prune")
    live.call("run", "plan")
    assert live.out("logs", "plan", "a") == str(48 * PIECE)


def test_code_that_is_damaged_in_the_store_runs_nothing(wl):
    release(wl, "old")
    stored(
        wl,
        "UPDATE code_objects SET content = CAST('echo > journal' AS BLOB) WHERE CAST(content AS TEXT) LIKE 'echo%'",
    )
    wl.call("run", "night", code=1)
    assert "the stored code is damaged" in node(wl, 1, "a")["reason"] and not wl.journal


def test_a_link_that_moves_does_not_change_the_folder_of_a_run(live):
    for name in ("one", "two"):
        live.write(f"{name}/night.xml", serial("all", gated("gate", workdir=live.folder), job("a", "./step.sh")))
        live.write(f"{name}/step.sh", f"echo {name} >> ../journal")
    (live.folder / "current").symlink_to("one")
    live.call("load", "current/night.xml"), live.call("trigger", "night")
    begun(live, "gate")
    (live.folder / "current").unlink(), (live.folder / "current").symlink_to("two")
    live.crash()
    live.start().open("gate")
    live.wait(1)
    assert f"stays in {live.folder}/one without --latest-plan" in live.call("rerun", 1, "a").stderr
    live.wait(1), live.call("rerun", 1, "a", "--latest-plan"), live.wait(1), live.call("run", "night")
    folders = [each["folder"] for each in node(live, 1, "a")["attempts"]]
    assert steps(live) == "one one two two" and folders == [f"{live.folder}/{name}" for name in ("one", "one", "two")]


def test_a_container_has_its_code_and_secret_and_holds_its_lock_until_it_is_gone(wl, host):
    with podman() as runtime:
        wl.configure(runtime.configuration + ssh_agent("far", host))
        put_secret(wl, "DB", "dummy-value-1")
        script = "trap '' TERM; echo $PW; echo a >> journal; until [ -e open.a ]; do sleep 0.05; done"
        wl.write("scripts/step.sh", script)
        inside = {"image": runtime.image, "mount": f"{wl.folder}:/work", "workdir": "/work", "agentid": "far"}
        xml = plan(None, job("a", STEP, env="PW=$(secret('DB'))", ostr="x", killgrace=600, **inside), code="scripts")
        run = wl.start().launch(xml)
        begun(wl, "a")
        other = wl.launch(noting("b", ostr="x"), name="other")
        wl.call("cancel", run)
        wl.crash()
        wl.start()
        eventually(lambda: wl.states(run) == {"a": "stopping"})
        assert wl.states(other) == {"b": "waiting"} and runtime.containers()
        wl.open("a")
        assert (outcomes(wl.wait(run), "a"), wl.wait(other)["state"]) == (["killed"], "succeeded")
        assert not runtime.containers() and wl.out("logs", run, "a") == "***"
        assert node(wl, run, "a")["attempts"][0]["image_digest"].startswith("sha256:") and wl.call("doctor")


def test_doctor_tries_the_runtime_only_where_a_plan_needs_one(wl, host):
    agents = (
        ssh_agent("far", host) + table("agent.far.container", command="none-there") + table("agent.idle", kind="local")
    )
    wl.configure(table("container", command="none-here") + agents)
    wl.load(job("a", agentid="idle"))
    wl.call("doctor")
    wl.load(
        plan(None, serial("all", job("a"), job("b", agentid="$(where)"), image="i"), {"where": "far"}), name="boxed"
    )
    problems = [each for finding in wl.json("doctor", code=1) for each in finding["problems"]]
    assert [each.partition(";")[0] for each in problems] == [
        "far cannot run containers: this host has no none-there",
        "local cannot run containers: this host has no none-here",
    ]
