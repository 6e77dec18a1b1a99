"""Loading folders, previews, versions and rollbacks."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.installation import noting
from tests.markup import job, plan, serial, tag


def names(wl):
    return [each["plan"] for each in wl.json("plans")]


@pytest.fixture
def repo(wl):
    wl.write("repo/parts/steps.xml", job("step"))
    wl.write("repo/a.xml", serial("all", tag("include", "steps", progname="parts/steps.xml"), job("one"), maxnum=2))
    wl.write("repo/sub/b.XML", job("two"))
    wl.write("repo/.idea/workspace.xml", "<project/>")
    return wl.folder / "repo"


@pytest.mark.parametrize("sent", [(), ("--folder", "/srv/etl")])
def test_a_prune_unloads_what_came_from_the_folder_and_is_gone_and_no_other(wl, repo, sent):
    wl.call("load", wl.write("repo2/other.xml", job("a")))
    wl.write("repo/renamed.xml", plan("old", job("a")))
    wl.call("load", repo, *sent)
    wl.call("load", repo / "a.xml", "--name", "alias", *sent)
    assert names(wl) == ["a", "alias", "b", "old", "other"]
    (repo / "sub/b.XML").unlink()
    wl.write("repo/renamed.xml", plan("new", job("a")))
    assert "b: unloaded, as its file is gone" in wl.out("load", repo, "--prune", "--reason", "1a2b", *sent)
    assert names(wl) == ["a", "alias", "new", "other"]
    assert [(each["plan"], each["reason"]) for each in wl.json("audit", "--action", "unload")] == [
        ("old", "1a2b"),
        ("b", "1a2b"),
    ]
    assert wl.json("status")["changed_plans"] == []


def test_a_folder_is_loaded_whole_or_not_at_all(wl, repo):
    wl.call("load", repo)
    (repo / "a.xml").unlink()
    wl.write("repo/c.xml", job("a"))
    wl.write("repo/d.xml", plan("d", tag("flow", "again", progname="d")))
    assert "d" in wl.refusal("load", repo, "--prune")
    (wl.folder / "empty").mkdir()
    assert "there is no plan in empty" in wl.refusal("load", "empty", "--prune").replace(f"{wl.folder}/", "")
    assert "--prune goes with a folder" in wl.refusal("load", repo / "c.xml", "--prune")
    assert names(wl) == ["a", "b"]


def test_only_new_plans_are_loaded_disabled(wl, repo):
    wl.call("load", repo / "a.xml")
    assert [(each["plan"], each["disabled"]) for each in wl.json("load", repo, "--disabled")] == [
        ("a", False),
        ("b", True),
    ]


def test_a_dry_run_says_what_the_change_means_and_changes_nothing(wl):
    wl.load(plan("plan", serial("all", job("a"), job("b"), job("old"), maxnum=2), schedule="0 1 1 1 *"))
    wl.load(tag("waitfor", "gate", progname="plan/old"), name="consumer")
    edited = plan("plan", serial("all", job("a"), job("b", maxnum=2), job("new"), maxnum=3), schedule="0 2 1 1 *")
    before = wl.json("plans")[1]["version"], wl.json("audit")
    shown = wl.call("load", wl.write("plan.xml", edited), "--dry-run")
    for words in (
        "plan: would be version 2; next due:",
        "-<sh><name>old</name>",
        "+<sh><name>new</name>",
        "added: new",
        "removed: old",
        "maxnum: 2 -> 3 (inherited from all), for a\n",
        "plans that depend on it: consumer",
    ):
        assert words in shown.stdout
    assert "waits for plan/old, and plan has no such node" in shown.stderr
    [result] = wl.json("load", "plan.xml", "--dry-run")
    assert (result["was_due_at"][11:16], result["next_due_at"][11:16]) == ("01:00", "02:00")
    assert (wl.json("plans")[1]["version"], wl.json("audit")) == before


def test_a_dry_run_makes_no_home(wl, repo):
    wl.home.rmdir()
    assert "a: would be version 1" in wl.out("load", repo, "--dry-run")
    assert not wl.home.exists()


def test_every_version_can_be_read_compared_and_gone_back_to_after_a_prune(wl):
    for word in ("one", "two", "three"):
        wl.load(noting("a", f"echo {word} >> journal"), "--reason", word)
    wl.call("prune", "--days", 0)
    assert [(each["version"], each["reason"]) for each in wl.json("versions", "plan")][::2] == [
        (3, "three"),
        (1, "one"),
    ]
    assert "echo one" in wl.out("show", "plan", "--version", 1, "--source")
    assert [line[0] for line in wl.json("diff", "plan", 1, 2)["lines"] if "echo" in line] == ["-", "+"]
    assert (wl.json("diff", "plan")["old"], wl.json("diff", "plan", 1)["new"]) == (2, 3)
    assert "has no version 4" in wl.refusal("rollback", "plan", "--to", 4)
    assert "+<sh>" in wl.out("rollback", "plan", "--dry-run")
    assert wl.json("rollback", "plan", "--to", 1)["version"] == 4
    assert (wl.json("run", "plan")["version"], wl.journal) == (4, ["a", "one"])


def test_a_version_whose_text_is_gone_is_not_listed(wl):
    wl.load(job("a")), wl.load(job("b"))
    with closing(sqlite3.connect(wl.home / "wloadctl.db")) as database, database:
        database.execute("DELETE FROM sources WHERE digest NOT IN (SELECT source FROM plans)")
    assert [each["version"] for each in wl.json("versions", "plan")] == [2]
    assert "pruned version 1" in wl.refusal("rollback", "plan")


def test_the_source_is_shown_in_its_own_encoding(wl):
    text = '<?xml version="1.0" encoding="GBK"?>\n' + job("a", "echo 日终")
    (wl.folder / "plan.xml").write_bytes(text.encode("gbk"))
    assert wl.out("show", "plan.xml", "--source") == text


def test_check_reports_on_every_file_and_can_be_strict(wl, repo):
    wl.write("repo/noted.xml", job("a", queue="nowhere"))
    assert [wl.call("check", repo, *flags, code=None).returncode for flags in ([], ["--strict"])] == [0, 1]
    wl.write("repo/bad.xml", "<serial>")
    done = wl.call("check", repo, "--json", code=2)
    assert [each["plan"] for each in json.loads(done.stdout)] == ["a", "noted", "b"]
    assert "nowhere" in done.stderr
    assert "bad.xml:1" in done.stderr


def test_a_plan_or_a_node_that_another_waits_for_does_not_go_in_silence(wl):
    up, down = (
        wl.write("repo/up.xml", job("publish")),
        wl.write("repo/down.xml", tag("waitfor", "g", progname="up/publish")),
    )
    assert not wl.call("check", "repo", "--strict").stderr and not wl.call("load", "repo", "--strict").stderr
    wl.write(up, job("published"))
    words = "the waitfor g of down waits for up/publish, and up has no such node; did you mean published?"
    assert words in wl.call("check", "repo", "--strict", code=1).stderr
    assert words in wl.refusal("load", up, "--strict") and wl.json("plans")[1]["version"] == 1
    wl.write(up, plan("upstream", job("publish")))
    assert "of down waits for up, which is not among the plans checked" in wl.call("check", "repo").stderr
    assert not wl.call("check", down).stderr
    assert "down needs up, whose file now holds upstream" in wl.call("load", up).stderr
    assert "of down waits for up, which is not loaded" in wl.refusal("load", "repo", "--prune", "--strict")


@pytest.mark.parametrize("has_daemon", [False, True])
def test_a_renamed_file_keeps_its_watermark_and_history(wl, has_daemon):
    if has_daemon:
        wl.start()
    old = wl.write("repo/orders.xml", plan(None, job("load", "echo $(MARK) >> ../journal"), {"MARK": "10"}))
    wl.call("load", "repo")
    wl.call("var", "set", "orders", "MARK", "50")
    wl.call("run", "orders")
    old.rename(old.with_name("orders_v2.xml"))
    for more in ([], ["--dry-run"]):
        assert "--rename orders=orders_v2" in wl.refusal("load", "repo", "--prune", *more)
    renaming = ["load", "repo", "--prune", "--rename", "orders=orders_v2"]
    assert "orders_v2: would be version 2" in wl.out(*renaming, "--dry-run")
    assert "orders is now orders_v2" in wl.call(*renaming).stderr
    wl.call("run", "orders_v2")
    assert (wl.journal, len(wl.json("runs", "orders_v2"))) == (["50", "50"], 2)
    assert "rename" in wl.out("audit", "--plan", "orders_v2")


def test_a_load_names_a_flow_whose_parameter_its_callee_never_reads(wl):
    wl.write("repo/child.xml", job("load", "echo $(REGION)"))
    wl.write("repo/top.xml", tag("flow", "us", progname="child", para="REGOIN=us"))
    assert "did you mean REGION" in wl.refusal("load", "repo", "--strict")
    assert "never reads the parameter REGOIN" in str(wl.json("check", "repo"))
