"""Which runs need a person, and which run stands for a plan's health."""

from dataclasses import replace

from sqlalchemy import select

from tests.store.samples import NOW, a_plan, a_run, prune, save
from wloadctl.contract.states import RunState, State, Trigger
from wloadctl.engine import LoadedPlan, NodeRecord
from wloadctl.store import attention, history
from wloadctl.store.schema import runs

FAILED, PASSED = {"state": RunState.FAILED}, {"state": RunState.SUCCEEDED}
RUNNING = {"state": RunState.RUNNING, "ended_at": None}
FILE, TRIAL = {"trigger": Trigger.AD_HOC}, {"local": True}
NEXT_DAY = {"rundate": "20270105"}


def child_of(parent):
    return {"trigger": Trigger.FLOW, "parent": parent, "plan": f"child{parent}"}


# The runs of one plan, in the order in which they ended, and those of them that need a person. Both count from 1.
CASES = {
    "a failure": ([FAILED], [1]),
    "a later run took its place": ([FAILED | {"replaced_by": 2}, FAILED | {"replaced_by": 3}, RUNNING], []),
    "an older run took it back": ([FAILED, FAILED | {"replaced_by": 1}], [1]),
    "acknowledged": ([FAILED | {"acknowledged_at": NOW}], []),
    "cancelled": ([{"state": RunState.CANCELLED}], []),
    "a parent failed": ([FAILED, FAILED | child_of(1), FAILED | child_of(2)], [1, 2, 3]),
    "a parent goes on": ([RUNNING, FAILED | child_of(1), FAILED | child_of(2)], [2, 3]),
    "a parent ignored it": ([{"state": RunState.WARNING}, FAILED | child_of(1)], []),
    "a parent was acknowledged": ([FAILED | {"acknowledged_at": NOW}, FAILED | child_of(1), FAILED | child_of(2)], []),
    "a parent was replaced": ([FAILED | {"replaced_by": 4}, FAILED | child_of(1), FAILED | child_of(2), PASSED], []),
}


def store_plans(writer, plan, plans):
    """Stores each plan's runs, numbered from 101 for the first plan, 201 for the second, and so on."""
    records = []
    for index, (name, fields) in enumerate(plans.items(), 1):
        for place, each in enumerate(fields, 1):
            record = replace(a_run(plan, 100 * index + place, name=name, ended_at=NOW + place), **each)
            others = {key: 100 * index + each[key] for key in ("parent", "replaced_by") if key in each}
            records.append(replace(record, **others))
    save(writer, plan, runs=records, plans=[LoadedPlan(name, plan.source.digest) for name in plans])


def places(numbers, names):
    return {name: sorted(each % 100 for each in numbers if each // 100 == index) for index, name in enumerate(names, 1)}


def test_a_failure_needs_a_person_until_it_is_replaced_or_acknowledged_and_is_not_pruned(store, writer, tmp_path):
    store_plans(writer, a_plan(tmp_path), {name: fields for name, (fields, _) in CASES.items()})
    with writer.transaction() as connection:
        needing = set(connection.scalars(select(runs.c.number).where(attention.needs_a_person())))
        stored = set(connection.scalars(select(runs.c.number)))
        prune(connection, NOW + 99)
        expired = stored.difference(connection.scalars(select(runs.c.number)))
    assert places(needing, CASES) == {name: expected for name, (_, expected) in CASES.items()}
    assert expired and not expired & needing


def test_a_plan_s_health_is_that_of_its_latest_date(store, writer, tmp_path):
    plans = {
        "an old date": [FAILED | NEXT_DAY, PASSED],
        "scratch runs": [FAILED, PASSED | FILE, PASSED | TRIAL | NEXT_DAY],
        "a date ahead": [FAILED, PASSED | {"rundate": "20990101"}],
        "only a date ahead": [PASSED | {"rundate": "20990101"}],
        "a second try": [FAILED, PASSED],
        "only a file": [PASSED | FILE],
    }
    store_plans(writer, a_plan(tmp_path), plans)
    with store.reading() as connection:
        latest, passed = (history.latest_runs(connection, NOW, only_passed) for only_passed in (False, True))
    assert list(places([each.number for each in latest.values()], plans).values()) == [[1], [1], [1], [1], [2], []]
    assert list(places([each.number for each in passed.values()], plans).values()) == [[2], [], [2], [1], [2], []]


def test_an_active_run_is_stuck_if_it_is_paused_or_late_or_has_a_node_in_trouble(store, writer, tmp_path):
    plan = a_plan(tmp_path)
    flags = [{}, {"paused": True}, {"late": ["a"]}, {"at_risk": ["a"]}, {}, {}, {}]
    store_plans(writer, plan, {"plan": [RUNNING | each for each in flags]})
    nodes = [NodeRecord(number, f"busy{n}", State.RUNNING, attempts=1) for number in (101, 105) for n in range(6)]
    nodes += [NodeRecord(105, "z", State.FAILED, attempts=1, ended_at=NOW), NodeRecord(106, "z", held=True)]
    save(writer, plan, nodes=[*nodes, NodeRecord(107, "z", State.UNREACHABLE)])
    with store.reading() as connection:
        entries = history.run_entries(connection, runs.c.state == RunState.RUNNING, attention.is_stuck())
        named, total = history.notable_nodes(connection, 105, [State.RUNNING], True, 2)
    assert [entry.number for entry in entries if not entry.is_urgent] == [101]
    assert ([each.node for each in named], total) == (["z", "busy0"], 7)
