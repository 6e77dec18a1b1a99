"""What the engine gives a job of its release: the code, the plan's folder, and the container."""

import os
import threading
from dataclasses import replace

import pytest

from tests.engine.stage import Does, Stage
from tests.markup import job, plan, serial, tag
from wloadctl import real_paths
from wloadctl.agents.interface import Mount, Runtime
from wloadctl.errors import Refusal
from wloadctl.store.code import add_code, codes_in_use

CONFIG = """
[vars]
code = "of the site"
[container]
command = "sudo podman"
options = ["--pull=never"]
[agent.own]
kind = "local"
container = {command = "docker"}
[agent.cluster]
kind = "slurm"
[agent.mixed]
kind = "pool"
members = ["own", "cluster"]
[jobtype.boxed]
command = "{progname}"
image = "typed"
mount = ["/a,b:/a", "/b:/b"]
"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "scripts").mkdir()
    yield (stage := Stage(tmp_path, CONFIG))
    stage.close()


def launches(stage):
    return {each.attempt.node: each.launch for each in stage.processes.values()}


def test_code_is_the_folder_only_in_a_plan_that_has_one(site):
    assert site.run(job("a", "echo $(code)")).node("a")["attempts"][0]["command"] == "echo 'of the site'"
    (attempt,) = site.run(plan("with", job("b", "$(code)/b.sh"), code="scripts")).node("b")["attempts"]
    assert attempt["command"] == "$WLOADCTL_CODE/b.sh" and attempt["code"] == launches(site)["b"].code
    assert "WLOADCTL_CODE" in launches(site)["b"].env and "WLOADCTL_CODE" not in launches(site)["a"].env
    with pytest.raises(Refusal, match="cannot be given it"):
        site.trigger("with", code="/elsewhere")


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        (plan("p", tag("modivarv", para="varname=x,varvalue=$(code)"), code="scripts"), "the para of"),
        (plan("p", tag("modivarv", para="varname=code,varvalue=x"), code="scripts"), "no modivarv can set it"),
        (plan("p", tag("flow", "f", progname="q", para="x=$(code)"), code="scripts"), "the para of f"),
        (
            plan("p", serial("s", tag("filewatch", "w", progname="x"), workdir="$(code)"), code="scripts"),
            "workdir of w",
        ),
        (plan("p", job("a", condition="$(code) == 'x'"), code="scripts"), "the condition of a"),
        (plan("p", job("a"), {"code": "x"}, code="scripts"), "no <var> can have that name"),
        (plan("p", job("a"), code="$(dir)"), "cannot hold a"),
        (plan("p", job("a"), code="absent"), "absent: there is no such folder"),
        (plan("p", job("a"), code="."), "a home of wloadctl|no file, folder or link"),
        (job("a", image="--privileged"), "not the name of an image"),
        (job("a", image="i", mount="/a"), "not a mount"),
        (job("a", image="i", mount="/a:b"), "not a mount"),
        (job("a", image="i", mount="/a:/b:rw,shared"), "not a mount"),
        (job("a", image="i", mount="/a:/wloadctl/status"), "choose another INSIDE"),
        (job("a", image="i", mount=["/a:/in", "/b:/in/"]), "set twice"),
        (job("a", image="i", mount="$(secret('x')):/in"), "would be stored"),
        (serial("s", job("a"), mount="/a:/a"), "no meaning without an <image>"),
    ],
)
def test_what_cannot_work_is_refused(site, xml, words):
    site.context.home.try_lock().close()
    with pytest.raises(Refusal, match=words):
        site.read(xml)


def test_hosts_keep_the_code_of_loaded_plans_and_of_active_runs(site):
    def deploy(word):
        (site.folder / "scripts/a").write_text(word)
        digest = site.store.plan(site.load(plan("plan", job("a"), code="scripts")).source).source.code
        with site.writer.transaction() as connection:
            add_code(connection, digest)
        return digest

    def in_use():
        with site.store.reading() as connection:
            return codes_in_use(connection)

    running, _ = deploy("running"), site.trigger()
    _, loaded = deploy("never run"), deploy("loaded")
    assert in_use() == {running, loaded}
    site.play()
    assert in_use() == {loaded}


def test_mounts_are_merged_and_the_nearest_wins(site):
    inner = serial("inner", job("a", mount="/near:/data:ro"), job("b", image="none"), mount="/mid:$(where)")
    root = serial("all", inner, job("c", agentid="own"), image="etl:1", mount=["/far:/data", "in/$(rundate):/in"])
    site.run(plan("plan", serial("top", root, tag("boxed", "d", progname="x", mount="/c:/b")), {"where": "/data"}))
    given, inbox = launches(site), Mount("in/20270104", "/in")
    assert set(given["a"].container.mounts) == {Mount("/near", "/data", True), inbox} and not given["b"].container
    assert given["a"].container.runtime == Runtime(("sudo", "podman"), ("--pull=never",))
    assert given["c"].container == ("etl:1", (Mount("/far", "/data"), inbox), Runtime(("docker",), ("--pull=never",)))
    assert given["d"].container[:2] == ("typed", (Mount("/a,b", "/a"), Mount("/c", "/b")))


def test_a_value_cannot_become_an_option(site):
    with pytest.raises(Refusal, match="not the name of an image"):
        site.begin(plan("plan", job("a", image="$(x)"), {"x": "--privileged"}))
    run = site.run(plan("plan", job("a", image="i", mount="$(x):/in"), {"x": "/:/host"}))
    assert "is not a mount" in run.node("a")["reason"] and not site.started


def test_an_image_on_slurm_is_refused_before_any_job_starts(site):
    with pytest.raises(Refusal, match="cluster is Slurm"):
        site.begin(serial("all", job("a"), job("b", image="i", agentid="mixed")))
    assert site.run(serial("all", job("b", image="none", agentid="cluster"), image="i"))["state"] == "succeeded"


def test_an_attempt_on_altered_code_fails_and_keeps_what_its_host_reported(site):
    facts = {"code_damage": "a.sh was changed", "folder": "/real", "image_digest": "sha256:1"}
    run = site.run(job("a", image="i", maxnum=3), a=Does(more=facts))
    (attempt,) = run.node("a")["attempts"]
    assert (run["state"], attempt["folder"], attempt["image"], attempt["image_digest"]) == (
        "failed",
        "/real",
        "i",
        "sha256:1",
    )
    assert "exit 0, but a.sh was changed" in site.why(1)


def test_a_folder_that_does_not_answer_is_resolved_when_it_does(site):
    answers = iter([None, None, "/one", "/two"])
    site.context.site = replace(site.context.site, real_path=lambda _: next(answers))
    site.crash()
    site.run(serial("all", job("a"), job("b"), job("c")))
    assert [each.folder for each in launches(site).values()] == [str(site.folder), "/one", "/one"]


def test_a_file_system_that_hangs_is_asked_once(monkeypatch):
    answering, asked = threading.Event(), []
    monkeypatch.setattr(real_paths, "_PATIENCE", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "realpath", lambda path: (asked.append(path), answering.wait(), "/real")[-1])
        assert [real_paths.real_path("/hangs") for _ in range(3)] == [None] * 3
        answering.set()
        for thread in [each for each in threading.enumerate() if each.name == "real path"]:
            thread.join()
    monkeypatch.undo()
    assert asked == ["/hangs"] and real_paths.real_path("/hangs") == "/hangs"
