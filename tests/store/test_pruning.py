"""What a prune leaves."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from tests.store.samples import NOW, a_plan, a_run, save
from wloadctl.contract.states import RunState, Trigger
from wloadctl.store import outbox, recording, schema, upkeep
from wloadctl.store.recording import AuditEntry, OutboxEntry

LATER = NOW + 1


@pytest.fixture
def plan(tmp_path):
    return a_plan(tmp_path)


def prune_runs(writer):
    """Returns the numbers of the runs that are left, and of those that have left a trace."""
    with writer.transaction() as connection:
        while expired := upkeep.expired_runs(connection, LATER, 2):
            upkeep.delete_runs(connection, expired)
        return [sorted(connection.scalars(select(table.c.number))) for table in (schema.runs, schema.pruned_runs)]


def test_a_pruned_run_that_counted_for_its_plan_leaves_a_trace(writer, plan):
    runs = [
        a_run(plan, 1, RunState.FAILED, replaced_by=2),
        a_run(plan, 2, duetime=5),
        a_run(plan, 3, RunState.CANCELLED, rundate="20270105"),
        a_run(plan, 4, local=True),
        a_run(plan, 5, ignore_errors=True),
        replace(a_run(plan, 6), trigger=Trigger.AD_HOC),
        replace(a_run(plan, 7), trigger=Trigger.FLOW),
        *(a_run(plan, n, rundate="20270106", intraday=True, duetime=due) for n, due in ((8, 1), (9, 2), (10, 2))),
        a_run(plan, 11, rundate="20270107"),
        a_run(plan, 12, local=True),
    ]
    save(writer, plan, runs=runs)
    assert prune_runs(writer) == [[11, 12], [1, 2, 3, 7, 8, 9, 10]]


def test_the_lines_of_kept_runs_stay_and_no_audit_id_is_used_again(writer, plan):
    save(writer, plan, runs=[a_run(plan, 2)])
    with writer.transaction() as connection:
        recording.record_audit_entries(connection, [AuditEntry(NOW, "ann", "hold", run=n) for n in (1, 2, None, None)])
        assert upkeep.delete_audit_lines(connection, LATER) == 2
        assert upkeep.record_prune(connection, None, AuditEntry(LATER, "ann", "prune")) == 5
        assert sorted(connection.scalars(select(schema.audit.c.id))) == [2, 4, 5]


def test_an_alert_that_can_still_be_delivered_is_never_pruned(writer):
    with writer.transaction() as connection:
        recording.add_to_outbox(connection, [OutboxEntry(NOW, name, "failed", "") for name in ("ops", "ops", "gone")])
        outbox.record_delivery(connection, [2], "refused")
        assert outbox.delete_hopeless(connection, NOW, ["ops"]) == 0
        assert outbox.delete_hopeless(connection, LATER, ["ops"]) == 2
        assert list(outbox.waiting(connection, "ops", 0, 10)) == [1]
