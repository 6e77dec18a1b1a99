"""A token for some plans, against every operation of the contract.

All that belongs to the other team has `secret` in it, but for the names of its plans.
"""

import json
import re
from contextlib import closing

import pytest

from tests.api.listener import Listener, body, read_form
from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.contract.actors import Actor
from wloadctl.contract.catalogue import REQUESTS
from wloadctl.contract.request import PROTOCOL, REQUIRED
from wloadctl.contract.roles import Grant, Role
from wloadctl.contract.routes import OF_COMMANDS
from wloadctl.errors import Forbidden
from wloadctl.operations.admission import admit
from wloadctl.operations.caller import Caller

FOR_ALL_PLANS = {
    *("tokens", "token_holder", "create_token", "revoke_token", "create_link", "redeem_link", "stop", "reload"),
    *(
        "prune",
        "doctor",
        "check_runtimes",
        "backup",
        "test_channels",
        "take_up",
        "begin_maintenance",
        "end_maintenance",
    ),
    *("settle_held", "note_use", "admit_person", "revoke_made", "simulate_estate"),
}
EXAMPLES = {
    **dict.fromkeys(("name", "digest", "link", "reason", "value", "text", "made_by", "key"), "x"),
    "version": 1,
    "groups": [],
    **dict.fromkeys(("first", "last", "date"), "20260101"),
    **dict.fromkeys(("job", "node"), "work"),
    "targets": ["3"],
    "backfill": 1,
    "action": "hold",
    "disabled": True,
    "expression": "1",
    **dict.fromkeys(("file", "folder"), "/nowhere"),
    "role": "viewer",
    "schedule": "@daily",
    "environment": {},
}
ACTS = {"steer_backfill": {"action": "cancel"}}
SUBJECTS = ("plan", "target", "run")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Listener(tmp_path_factory.mktemp("site"), "[queue.default]\nslots = 9")) as site:
        site.open_for_business()
        site.token_of_fin = site.out("token", "create", "fin", "--role", "admin", "--plans", "fin_*", "--plans", "gl")
        site.fin = site.client(site.token_of_fin)
        theirs = parallel(
            "secret_root",
            job("secret_failure", "echo x secret; false"),
            gated("secret_holder", ostr="db"),
            tag("sendevent", "secret_sender", progname="secret_event"),
            tag("recvevent", "secret_hearer", progname="shared"),
        )
        site.begin("hr_pay", plan("hr_pay", theirs, {"secret": "secret"}, schedule="0 0 * * *"))
        site.begin("hr_quiet", plan("hr_quiet", job("secret_work", "false"), schedule="0 0 * * *"))
        eventually(lambda: site.journal)
        own = parallel(
            "root",
            job("work", "echo x"),
            job("locked", ostr="db"),
            tag("waitfor", "gate", progname="hr_pay"),
            tag("recvevent", "hearer", progname="shared"),
            tag("recvevent", "own", progname="own"),
        )
        site.begin("fin_close", plan("fin_close", own, schedule="0 0 * * *"))
        site.call("wait", 3, "work")
        for name in ("fin_close", "hr_quiet"):
            site.call("backfill", name, "--from", "20250101", "--to", "20250101")
        site.call("cancel", "backfill:1")
        yield site


def ask(site, name, /, **arguments):
    """Returns the first line of the answer."""
    with site.fin.stream(
        "POST", f"{OF_COMMANDS}/{name}", json={"protocol": PROTOCOL, "arguments": arguments}
    ) as response:
        return json.loads(next(response.iter_lines()))


def arguments_for(name, **given):
    required = (key for key, field in REQUESTS[name].fields.items() if field.default is REQUIRED)
    return {key: EXAMPLES[key] for key in required if key not in (*given, "environment")} | given


def test_the_operations_that_are_closed_are_just_those_of_the_whole_site():
    assert {name for name, kind in REQUESTS.items() if not kind.operation.by_plan} == FOR_ALL_PLANS


@pytest.mark.parametrize("name", sorted(FOR_ALL_PLANS))
def test_it_cannot_act_on_the_whole_site(name):
    kind = REQUESTS[name]
    fields = {key: (EXAMPLES | {"run": 1})[key] for key, field in kind.fields.items() if field.default is REQUIRED}
    with pytest.raises(Forbidden, match="takes a token for all plans"):
        admit(None, Caller(Actor("fin"), [Grant(Role.ADMIN, ["fin_*"])]), kind(**fields))


@pytest.mark.parametrize(
    ("name", "field"),
    [
        (name, key)
        for name, kind in REQUESTS.items()
        for key in SUBJECTS
        if key in kind.fields and name not in FOR_ALL_PLANS
    ],
)
def test_another_plan_answers_as_one_that_does_not_exist(site, name, field):
    pairs = [("hr_pay", "hr_paz"), *([("1", "7"), ("hr_pay@20260101", "hr_paz@20260101")] if field == "run" else [])]
    others = {key: "fin_close" for key in SUBJECTS if REQUESTS[name].fields.get(key, (0, 0))[1] is REQUIRED}
    for real, made_up in pairs:
        answers = [ask(site, name, **arguments_for(name, **others | {field: each})) for each in (real, made_up)]
        assert answers[0]["code"] == "not_found"
        assert answers[0]["error"].replace(real, made_up) == answers[1]["error"]


@pytest.mark.parametrize("name", [name for name, kind in REQUESTS.items() if kind.operation.role == "viewer"])
def test_no_answer_tells_more_of_another_plan_than_the_name_of_one_that_is_in_the_way(site, name):
    fields = REQUESTS[name].fields
    subject = {key: "fin_close" for key in SUBJECTS if key in fields and fields[key].default is REQUIRED}
    more = {"wait": {"jobs": ["work"]}, "wait_briefly": {"timeout": 0}, "diff": {"old": 1}, "variables": {"run": "3"}}
    answer = ask(site, name, **arguments_for(name, **subject | more.get(name, {})))
    assert "error" not in answer or answer["error"] == "version 1 of fin_close has no code"
    assert not re.search("secret|hr_quiet", json.dumps(answer))
    if not subject and name not in ("queues", "measures", "graph", "overview", "forecast", "waiters", "estate"):
        assert "hr_pay" not in json.dumps(answer)


@pytest.mark.parametrize(
    "name", [name for name, kind in REQUESTS.items() if "backfill" in kind.fields and name != "runs"]
)
def test_another_plans_backfill_answers_as_one_that_does_not_exist(site, name):
    theirs, none = (ask(site, name, **arguments_for(name, backfill=each, **ACTS.get(name, {}))) for each in (2, 9))
    assert (theirs["code"], theirs["error"].replace(":2", ":9")) == ("not_found", none["error"])


def test_a_wait_for_another_plan_names_it(site):
    laptop = site.laptop(site.token_of_fin)
    assert "the lock db is held by plan hr_pay" in laptop.out("why", 3, "locked")
    assert "plan hr_pay is not one of this token's" in laptop.out("why", 3, "gate")
    assert "plan hr_pay" in laptop.out("queues")


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/runs",
        "/plans",
        "/graph",
        "/search?q=e",
        "/queues",
        "/audit",
        "/runs/3",
        "/metrics",
        "/api/v1/runs",
        "/dates",
        "/backfills",
    ],
)
def test_pages_and_metrics_keep_to_it_too(site, path):
    polling = {"monitor-has": "nothing"}  # so a page that has just been made for another may be shared
    site.admin.get(path, headers=polling)
    response = site.fin.get(path, headers=polling)
    assert response.status_code == 200
    assert "fin_close" in response.text or path == "/queues"
    assert not re.search("secret|hr_quiet", response.text)
    assert site.fin.get("/runs/1").status_code == site.fin.get("/api/v1/plans/hr_pay").status_code == 404


def test_it_loads_only_its_own_plans_and_runs_no_file(site):
    laptop = site.laptop(site.token_of_fin)
    laptop.write("plans/gl.xml", job("a"))
    assert [each["plan"] for each in laptop.json("load", "plans", "--folder", site.folder / "gl")] == ["gl"]
    preview = laptop.json("load", "plans", "--folder", site.folder, "--prune", "--dry-run")
    assert [each["plan"] for each in preview if each["unloaded"]] == ["fin_close"]
    assert "not one of this token's" in laptop.refusal("load", "plans", "--name", "hr_pay")
    for command in ("run", "show", "simulate"):
        assert "takes a token for all plans" in laptop.refusal(command, "plans/gl.xml")


def test_it_sends_only_events_that_open_nothing_for_others(site):
    assert ask(site, "send_event", name="own", date="20200101")["result"]["event"] == "own"
    for name in ("shared", "secret_event"):
        assert ask(site, "send_event", name=name)["code"] == ask(site, "unsend_event", name=name)["code"] == "forbidden"


def test_many_targets_are_refused_if_one_is_of_another_plan(site):
    assert ask(site, "stamp", targets=["3", "1"])["code"] == "not_found"
    assert "there is no run 1" in read_form(site.fin, "/mend?action=pause&target=3&target=1")(reason="x").text


def test_a_repair_does_not_reach_across_into_another_plan(site):
    site.finish(first := site.begin("fin_feed", job("work")))
    site.finish(site.begin("hr_fed", serial("all", tag("waitfor", "gate", progname="fin_feed"), job("secret_job"))))
    asked = {"node": "work", "downstream": True, "across_plans": True}
    assert "hr_fed was built on this" in body(site.fin.post(f"/api/v1/runs/{first}/rerun", json=asked), 403)["error"]
    assert body(site.fin.get(f"/api/v1/runs/{first}"))["nodes"][0]["attempt_count"] == 1
    today = site.json("status", first)["rundate"]
    asked = {"first": today, "last": today, "across_plans": True}
    assert (
        "hr_fed was built on this" in body(site.fin.post("/api/v1/plans/fin_feed/backfill", json=asked), 403)["error"]
    )
