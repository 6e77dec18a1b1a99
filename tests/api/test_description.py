"""The API against its own description."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis import GenerationMode, checks
from schemathesis.specs.openapi import checks as openapi_checks

from tests.api.listener import body
from tests.markup import job, plan, serial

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


def test_every_operation_answers_as_it_is_described(site):
    tree = serial("root", job("a", "echo hello"), job("b", "false"), job("c"))
    site.put_plan("known", xml := plan("known", tree, {"A": "1"}, schedule="0 0 1 1 *", maxruns=50))
    site.finish(number := site.begin("known"))
    file = str(site.write("known.xml", xml))
    schema = schemathesis.openapi.from_dict(body(site.viewer.get("/openapi.json")))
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
