"""Which plan may have a secret, and an attempt's wait for one that a command gives."""

import pytest

from tests.markup import job, plan, serial, tag
from wloadctl.engine import BeginMaintenance, EndMaintenance, Maintenance, SecretFetched, StartRun
from wloadctl.errors import Refusal

CONFIG = "[secret.DB]\ncommand = 'fetch'\nplans = ['fin_*']\n[secret.API]\ncommand = 'fetch'"
LOAD = job("load", env="PW=$(secret('DB'))")


@pytest.fixture
def stage(stage_with):
    stage = stage_with(CONFIG)
    stage.secrets = {"DB": ["first", "second"], "API": ["7"]}
    return stage


def given(stage):
    return [process.launch.env.get("PW") for process in stage.processes.values()]


@pytest.mark.parametrize(
    "user",
    [
        LOAD,
        job("load", "psql $(secret('DB'))"),
        job("load", prevshell="echo $(secret('DB'))"),
        serial("group", job("load"), env="PW=$(secret('DB'))"),
        job("load", env="PW=$(secret('DB'))", foreach="$(outputs('first', 'item'))"),
    ],
)
def test_a_plan_that_names_a_secret_of_others_is_refused_before_any_job_starts(stage, user):
    stage.load(plan("web", serial("all", job("first"), user), schedule="0 1 * * *"), "web")
    with pytest.raises(Refusal, match=r"web.xml:\d: plan web may not have the secret DB"):
        stage.trigger("web")
    assert "may not have" in stage.play(7200).result()["reason"] and stage.started == stage.fetches == []


def test_a_name_that_is_worked_out_is_judged_when_its_job_starts(stage):
    run = stage.run(plan("web", job("load", env="PW=$(secret($(which)))", ignoreerr="Y"), {"which": "DB"}))
    assert "may not have the secret DB" in run.node("load")["reason"] and run["state"] == "failed"
    assert stage.started == stage.fetches == []


def test_a_file_gains_nothing_by_its_name(stage):
    stage.load(LOAD, "fin_close")
    with pytest.raises(Refusal, match="only for some loaded plans"):
        stage.do(StartRun("fin_close", file=stage.read(LOAD, "fin_close")))
    sly = stage.read(job("load", env="PW=$(secret('$(which)'))"), "fin_close")
    stage.do(StartRun("fin_close", file=sly, variables={"which": "DB"})).play()
    assert stage.result()["state"] == "failed" and stage.fetches == []


def test_a_child_goes_by_its_own_name_and_a_parent_is_refused_for_it_at_once(stage):
    for name, xml in (("web", LOAD), ("between", tag("flow", progname="web")), ("fin_load", LOAD)):
        stage.load(xml, name)
    with pytest.raises(Refusal, match="plan web may not have"):
        stage.begin(serial("all", job("first"), tag("flow", progname="between")), "fin_close")
    assert stage.run(tag("flow", progname="fin_load"), name="night")["state"] == "succeeded"


def test_each_attempt_fetches_afresh_and_a_failure_uses_up_a_try_and_starts_nothing(stage):
    stage.secrets["DB"] = [None, "first", "second"]
    run = stage.run(job("load", env="PW=$(secret('DB'))", maxnum=3), name="fin_close", load=[1, 0])
    assert (run.outcomes("load"), given(stage), stage.starts("load")) == (
        "error error success",
        ["first", "second"],
        [30, 70],
    )
    stage.secrets["DB"] = [None]
    run = stage.run(LOAD, name="fin_other")
    assert run.node("load")["reason"].startswith("not started: the command of the secret DB ended with exit 1")


def test_several_secrets_are_asked_for_together_and_may_be_computed_with(stage):
    stage.fetch_takes = 5
    stage.run(job("load", env=["PW=$(secret('DB'))", "N=$(strlen(secret('API') * 20))"], timeout=12), name="fin_close")
    (process,) = stage.processes.values()
    assert (stage.starts("load"), process.launch.env["N"], set(process.launch.secrets)) == ([5], "3", {"first", "7"})
    assert stage.result()["state"] == "succeeded"


def test_why_names_the_secret_and_a_crash_meanwhile_fetches_again_for_the_same_attempt(stage):
    stage.fetch_takes = 20
    stage.begin(LOAD, "fin_close")
    assert stage.play(5).result().node("load")["awaiting"] == "secret" and "of the secret DB" in stage.why(1)
    stage.crash()
    stage.turn()
    assert stage.fetches == ["DB", "DB"]  # with no word from the agent, which might take the attempt for lost
    assert (stage.play().result().outcomes("load"), given(stage)) == ("success", ["second"])


@pytest.mark.parametrize(("repair", "state"), [(("kill", 1, "load"), "failed"), (("cancel", 1), "cancelled")])
def test_a_stop_meanwhile_ends_it_at_once_and_a_late_answer_starts_nothing(stage, repair, state):
    stage.fetch_takes = 20
    stage.begin(LOAD, "fin_close")
    assert stage.play(5).ask(*repair).result()["state"] == state
    assert stage.play().processes == {} and not stage.engine.violations()


@pytest.mark.parametrize(
    ("stop", "go"), [(("pause", 1), ("resume", 1)), (("hold", 1, "all"), ("release", 1, "all"))], ids=["pause", "hold"]
)
def test_a_pause_or_a_hold_meanwhile_keeps_it_back_at_the_cost_of_no_try(stage, stop, go):
    stage.fetch_takes = 20
    stage.begin(serial("all", LOAD), "fin_close")
    stage.play(5).ask(*stop).play()
    assert stage.started == [] and not stage.engine.live_jobs and f"wloadctl {go[0]} 1" in stage.why(1)
    run = stage.ask(*go).play().result()
    assert (run["state"], run.outcomes("load"), given(stage)) == ("succeeded", "preempted success", ["second"])


def test_maintenance_meanwhile_keeps_it_back_and_it_fetches_afresh(stage):
    stage.fetch_takes = 20
    stage.begin(LOAD, "fin_close")
    stage.play(5).do(BeginMaintenance(Maintenance("", "patching", "ops", stage.now, None))).play()
    assert stage.started == [] and "maintenance" in stage.why(1)
    stage.do(SecretFetched(next(iter(stage.engine.live_jobs)), "DB", None, "is of an earlier engine"))
    assert given(stage.do(EndMaintenance("")).play()) == ["second"]


def test_a_simulation_runs_no_command_and_keeps_to_the_plans(stage):
    for name in ("fin_close", "web"):
        stage.load(LOAD, name)
    assert stage.report("simulate", target="fin_close")["state"] == "succeeded"
    with pytest.raises(Refusal, match="may not have"):
        stage.report("simulate", target="web")
