"""A token for some plans, against every operation, when those plans are linked to another team's in every way.

All that belongs to the other team has `secret` in it, but for the names of its plans.
"""

import json
from contextlib import closing

import pytest

from tests.api.listener import Listener
from tests.api.test_rights import FOR_ALL_PLANS, SUBJECTS, arguments_for, ask
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.contract.catalogue import REQUESTS
from wloadctl.operations.limits import limited

THEIRS = serial(
    "secret_root",
    job("secret_list", 'echo secret_table=secret >> "$WLOADCTL_OUTPUT"'),
    job("secret_failure", "echo $(secret_variable) $(given); false"),
    job("secret_gate", autorun="N", condition="output('secret_list', 'secret_table') != $(secret_variable)"),
    job("secret_each", foreach="$(outputs('secret_list', 'secret_table'))"),
)
OURS = parallel(
    "root",
    job("work", "echo x"),
    serial("pay", tag("flow", "call", progname="hr_pay", para="given=1"), job("after")),
    tag("waitfor", "gate", progname="hr_pay", from_="20200101", to="20200101", timeout="0.1"),
)
VARIANTS = {
    "repair": [
        {"action": "resume", "dry_run": True},
        {"action": "rerun", "node": "call", "dry_run": True},
        {"action": "rerun", "node": "work", "downstream": True, "across_plans": True, "dry_run": True},
    ],
    "repair_many": [{"action": "resume", "targets": ["1"], "dry_run": True}],
    "trigger": [{"dry_run": True}],
    "backfill": [{"dry_run": True}],
    "simulate": [{}, {"failing": ["work"]}, {"failing": ["hr_pay/ecret_list"]}, {"release": ["ecret_gate"]}],
    "why": [{}, {"node": "call"}, {"node": "gate"}, {"node": "after"}],
    "node_detail": [{"node": "call"}, {"node": "gate"}],
    "status": [{"verbose": True}],
    "rollback": [{"dry_run": True}],
    "diff": [{"old": 1}],
    "variables": [{"run": "1"}],
    "grep": [{"text": "1"}],
}
LAST = ("set_disabled", "unload")  # after which there is less to ask about


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Listener(tmp_path_factory.mktemp("site"), "")) as site:
        site.open_for_business()
        site.token_of_fin = site.out("token", "create", "fin", "--role", "admin", "--plans", "fin_*")
        site.fin = site.client(site.token_of_fin)
        site.load(plan("hr_pay", THEIRS, {"secret_variable": "secret value", "given": ""}), name="hr_pay")
        site.load(plan("fin_close", job("work"), schedule="0 0 * * *"), name="fin_close")
        site.finish(site.begin("fin_close", plan("fin_close", OURS, schedule="0 0 * * *")))
        waiting = serial("secret_root", tag("waitfor", "secret_wait", progname="fin_close/work"), job("secret_use"))
        site.finish(site.begin("hr_fed", waiting))
        yield site


@pytest.mark.parametrize("name", sorted(REQUESTS.keys() - FOR_ALL_PLANS, key=lambda name: (name in LAST, name)))
def test_no_answer_or_refusal_tells_more_of_a_linked_plan_than_its_name(site, name):
    fields = REQUESTS[name].fields
    subject = next(({key: "1" if key == "run" else "fin_close"} for key in reversed(SUBJECTS) if key in fields), {})
    for more in VARIANTS.get(name, [{}]):
        if name in ("check", "load"):
            file = site.write(
                "plans/fin_close.xml",
                plan(
                    "fin_close",
                    serial(
                        "s",
                        tag("waitfor", "w", progname="hr_pay/ecret_list"),
                        tag("flow", progname="hr_pay", para="ecret_variable=1"),
                    ),
                ),
            )
            more = {"files": [str(file)], **({"dry_run": True} if "dry_run" in fields else {})}
        answer = ask(site, name, **arguments_for(name, **subject | more))
        assert answer.get("code") != "invalid_request"
        assert "secret" not in json.dumps(answer)


def test_a_preview_names_the_plan_that_a_flow_calls_once(site):
    site.load(plan("fin_close", OURS), name="fin_close")
    theirs, ours = site.json("resume", 1, "--dry-run"), site.laptop(site.token_of_fin).json("resume", 1, "--dry-run")
    assert "hr_pay/secret_failure" in str(theirs["would_run"])
    assert {each["name"] for each in ours["would_run"]} == {"call", "after", "gate", "plan hr_pay"}
    assert [each["if"] for each in ours["would_run"] if each["name"] == "after"] == [
        "what plan hr_pay depends on allows it"
    ]


def test_a_strict_load_and_a_repeated_one_keep_to_it_too(site):
    laptop = site.laptop(site.token_of_fin)
    file = laptop.write("fin_close.xml", plan("fin_close", job("renamed")))
    said = [
        laptop.refusal("load", file, "--strict"),
        *(laptop.call("load", file, "--key", "k").stderr for _ in range(2)),
    ]
    assert all("hr_fed" in each and "secret" not in each for each in said)


def test_an_entry_about_another_plans_run_is_blanked_in_any_answer():
    class View:
        visible, may_load = frozenset(), "fin_close".__eq__

    answer = {"more": [{"plan": name, "run": 1, "variables": {"a": "b"}} for name in ("fin_close", "hr_pay")]}
    assert limited(View, answer)["more"] == [answer["more"][0], {"plan": "hr_pay", "run": None, "variables": None}]
