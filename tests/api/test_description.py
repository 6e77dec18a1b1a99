"""The API against its own description."""

import re
import time
from contextlib import closing

import jsonschema_rs
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis import GenerationMode, checks
from schemathesis.specs.openapi import checks as openapi_checks

from tests.api.listener import Listener, body
from tests.daemon.rig import table
from tests.engine.stage import Stage
from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag
from tests.servers.receivers import webhook
from wloadctl.store import database

CHECKS = [
    checks.not_a_server_error,
    openapi_checks.status_code_conformance,
    openapi_checks.content_type_conformance,
    openapi_checks.response_schema_conformance,
]
REPEATABLE = settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def with_no_extra_keys(description):
    """The description lets later releases add keys. Today's answers must have only those that it names."""
    for schema in description["components"]["schemas"].values():
        if "properties" in schema:
            schema["additionalProperties"] = False
    return description


def test_no_answer_is_described_as_any_object(site):
    def vague(schema):
        if isinstance(schema, list):
            return any(map(vague, schema))
        if not isinstance(schema, dict):
            return False
        is_any_object = schema.get("type") == "object" and "properties" not in schema
        if (is_any_object and schema.get("additionalProperties", True) is True) or schema.get("items") == {}:
            return True
        return any(map(vague, schema.values()))

    description = body(site.viewer.get("/openapi.json"))
    assert [name for name, schema in description["components"]["schemas"].items() if vague(schema)] == []
    for path, operations in description["paths"].items():
        for operation in operations.values():
            [content] = operation["responses"][min(operation["responses"])]["content"].values()
            assert content["schema"] and not vague(content["schema"]), path


def test_the_answers_of_a_busy_night_have_just_the_keys_that_are_described(tmp_path):
    """Every route succeeds here at least once, and its lists are not empty."""
    with webhook() as hook, closing(Listener(tmp_path, table("notify.ops", url=hook.url))) as site:
        with_held_due_times(site, tmp_path)
        site.open_for_business()
        description = with_no_extra_keys(body(site.viewer.get("/openapi.json")))
        unasked = {
            each["operationId"]: (method, path, each)
            for path, all in description["paths"].items()
            for method, each in all.items()
        }
        operations = dict(unasked)

        def ask(name, /, *parts, query=None, **given):
            method, path, operation = operations[name]
            address = re.sub(r"\{\w+\}", "{}", path).format(*parts)
            response = site.admin.request(
                method, address, params=query, json=given if "requestBody" in operation else None
            )
            assert response.is_success, response.text
            schema = operation["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
            jsonschema_rs.validate(schema | {"components": description["components"]}, response.json())
            unasked.pop(name, None)
            return response.json()

        a_busy_night(site, ask)
    assert unasked.keys() == {"metrics"}


def with_held_due_times(site, folder):
    with closing(Stage(folder / "earlier", now=time.time() - 86400)) as earlier:
        for name in ("lost", "gone"):
            earlier.load(plan(name, job("a"), schedule="0 0 * * *"), name)
        database.back_up(earlier.store.engine, folder / "backup.db")
    assert "lost: 1 due time held" in site.out("restore", folder / "backup.db")


def a_busy_night(site, ask):
    assert "Held since a restore" in site.out("status")
    assert ask("drop_held", plan="gone")[0]["plan"] == "gone"
    assert ask("run_held")[0]["plan"] == "lost"
    assert ask("list_partitions", "gone")[-1]["state"] == "missing"
    tree = parallel(
        "root",
        job("bad", "echo no; false", monititle="Bad", jobdesc="It fails.", deadline=3600),
        job("odd", "false", ignoreerr="Y"),
        serial("line", gated("slow", ostr="L"), job("next"), job("last")),
        job("rival", ostr="L"),
    )
    files = [str(site.write("night.xml", plan("night", tree, {"A": "1"}, schedule="0 0 * * *")))]
    files.append(str(site.write("often.xml", plan("often", job("a", "false"), schedule="1.seconds"))))
    ask("check", files=files)
    ask("load", files=files)
    ask("trigger", "night", dry_run=True)
    run = ask("trigger", "night")["run"]
    ask("wait", run, query={"job": ["bad", "odd"]})
    eventually(lambda: ask("list_fires", "often"))
    ask("disable", "often", until="20990101")
    often = ask("wait", "often")["run"]
    for dry_run in (True, False):
        ask("backfill", "night", first="20260101", last="20260101", dry_run=dry_run)
    for name in ("pause_backfill", "read_backfill", "why_backfill", "resume_backfill"):
        ask(name, 1)
    ask("wait_for_backfill", 1, query={"timeout": 0})
    ask("hold", run, node="next")
    lists = ("list_runs", "list_plans", "list_agents", "queues", "audit", "list_backfills", "list_deadlines")
    for name in (*lists, "overview", "forecast", "daemon_status", "doctor", "check_runtimes", "health"):
        ask(name)
    for name in ("read_run", "read_summary", "why", "read_run_variables"):
        ask(name, run)
    for node in ("root", "bad"):
        ask("read_node", run, query={"name": node})
    ask("read_log", run, query={"job": "bad"})
    ask("show", "night")
    ask("simulate", "night")
    ask("simulate_estate", folder=files[0], failing=["odd"], durations={"bad": "2h"}, **{"from": "20270104"})
    ask("read_plan_variables", "night")
    ask("evaluate", expression="1 + 1")
    ask("due_times", query={"schedule": "@daily"})
    ask("set_plan_variable", "night", "A", value="2")
    ask("unset_plan_variable", "night", "A")
    ask("set_run_variable", run, "A", value="2")
    ask("unset_run_variable", run, "A")
    ask("release", run, node="next")
    ask("skip", run, node="last")
    ask("pass", run, node="bad")
    ask("rerun", run, node="odd", dry_run=True)
    ask("repair_many", action="hold", targets=[f"{run}/next", f"{run}/none"], reason="", dry_run=True)
    ask("pause", run)
    ask("resume", run)
    ask("kill", run, node="slow")
    ask("cancel", "night@20260101")
    ask("backfill", "night", first="20260102", last="20260102")
    ask("cancel_backfill", 2)
    ask("backfill", "often", first="20260101", last="20260101")
    ask("wait_for_backfill", 3)
    ask("ack_backfill", 3, reason="known")
    ask("ack", often, reason="known")
    ask("run_file", target=files[1])
    ask("send_event", name="go")
    ask("list_events")
    ask("unsend_event", name="go")
    ask("begin_maintenance", reason="patching")
    ask("end_maintenance")
    site.write("often.xml", plan("often", tag("waitfor", "a", progname="night"), schedule="1.seconds"))
    ask("load", files=files, dry_run=True)
    ask("load", files=files)
    ask("read_graph")
    for name in ("list_versions", "diff", "rollback"):
        ask(name, "often")
    ask("list_jobs")
    ask("grep", query={"text": "no"})
    ask("why_slow", run)
    ask("enable", "often")
    ask("unload", "often")
    ask("create_token", name="t", role="viewer")
    ask("list_tokens")
    ask("revoke_token", "t")
    maker = site.client(ask("create_token", name="maker", role="admin")["token"])
    body(maker.post("/api/v1/tokens", json={"name": "made", "role": "viewer"}), 201)
    ask("revoke_made", query={"made_by": "maker"})
    ask("whoami")
    ask("sign_out")
    guarded = parallel("root", *(job(name, approvers="admin") for name in ("yes", "no")))
    site.put_plan("guarded", serial("all", job("first", 'echo n=1 >> "$WLOADCTL_OUTPUT"'), guarded))
    run = site.laptop(site.token("starter", "operator")).out("trigger", "guarded")
    eventually(lambda: ask("read_node", run, query={"name": "yes"})["to_approve"])
    ask("approve", run, node="yes", reason="right", request=1)
    ask("reject", run, node="no", reason="wrong")
    ask("read_run", run)
    ask("test_channels")
    ask("prune")
    ask("reload")


def test_every_operation_answers_as_it_is_described(site):
    tree = serial("root", job("a", "echo hello"), job("b", "false"), job("c"))
    site.put_plan("known", xml := plan("known", tree, {"A": "1"}, schedule="0 0 1 1 *", maxruns=50))
    site.finish(number := site.begin("known"))
    file = str(site.write("known.xml", xml))
    schema = schemathesis.openapi.from_dict(with_no_extra_keys(body(site.viewer.get("/openapi.json"))))
    operations = sorted((each.ok() for each in schema.get_all_operations()), key=lambda each: each.method == "delete")
    statuses = {operation.label: set() for operation in operations}

    def keep_within_bounds(case):
        """It reads only our own file, waits for nothing, queues no years of runs and prunes nothing."""
        if isinstance(case.body, dict):
            bounds = {"files": [file], "target": file, "last": case.body.get("first"), "days": 100}
            case.body.update({key: value for key, value in bounds.items() if key in case.body})
        if case.path.endswith("/wait"):
            case.query = {**(case.query or {}), "timeout": 0}

    def name_what_exists(case):
        for place in (case.path_parameters, case.query, case.body):
            known = {"run": str(number), "job": "a", "node": "b", "name": "b" if place is case.query else "known"}
            for key in known.keys() & place.keys() if isinstance(place, dict) else ():
                place[key] = known[key]

    def ask(case, exists):
        keep_within_bounds(case)
        if exists:
            name_what_exists(case)
        response = case.call(site.url, headers={"authorization": f"Bearer {site.tokens['admin']}"})
        case.validate_response(response, checks=CHECKS)
        statuses[case.operation.label].add(response.status_code)

    for operation in operations:
        cases = operation.as_strategy()
        REPEATABLE(given(cases, strategies.booleans())(lambda case, exists: ask(case, exists)))()
        if operation.body or operation.query:
            odd_cases = operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
            REPEATABLE(given(odd_cases)(lambda case: ask(case, False)))()
    assert all(statuses.values())
    assert sum(min(seen) < 300 for seen in statuses.values()) > len(statuses) * 0.6, statuses
