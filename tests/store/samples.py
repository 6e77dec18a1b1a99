"""Records with awkward values, and ways to store and compare them."""

from sqlalchemy import select

from tests.markup import job, serial
from wloadctl.contract.states import Awaiting, FireResult, Halt, Outcome, RunState, State, Trigger
from wloadctl.engine import Attempt, Changes, Fire, LoadedPlan, NodeRecord, Partition, RunRecord
from wloadctl.plan.reader import read_plan
from wloadctl.store import recording, schema, upkeep

NOW = 1_800_000_000.123456
AWKWARD = "订单 100% :name 'a' \"b\" \\ \U0001f319"


def a_plan(folder, command="true"):
    (path := folder / "plan.xml").write_text(serial("root", job("a", command), job("订单")))
    return read_plan(str(path), {}, None)


def a_run(plan, number, state=RunState.SUCCEEDED, name="plan", rundate="20270104", **fields):
    fields = ({} if state in (RunState.QUEUED, RunState.RUNNING) else {"started_at": 1, "ended_at": NOW}) | fields
    return RunRecord(number, name, plan.source.digest, rundate, Trigger.MANUAL, NOW, NOW, state, **fields)


def a_night(plan):
    """Something of every kind, by its field in `Changes`."""
    return {
        "plans": [LoadedPlan("plan", plan.source.digest, variables={"A": AWKWARD}, disabled={"": None}, cursor=NOW)],
        "runs": [
            a_run(plan, 1, RunState.RUNNING, paused=True, given={"A": "007"}, stored_baseline={"A": None}, late=["a"])
        ],
        "nodes": [
            NodeRecord(1, "a", State.WAITING, AWKWARD, Awaiting.SLOT, halt=Halt.KILL, replaced=[None, "1"], attempts=2),
            NodeRecord(1, "订单", override=State.SKIPPED, held=True),
        ],
        "attempts": [
            Attempt(1, "a", 1, AWKWARD, NOW, ended_at=NOW + 2, exit_code=0, outcome=Outcome.SUCCESS),
            Attempt(
                1, "a", 2, AWKWARD, NOW, "1-f/a.2", "local", queue="default", locks=[AWKWARD], stop=Outcome.TIMEOUT
            ),
        ],
        "fires": [Fire("plan", NOW - 1, FireResult.STARTED, 1), Fire("plan", NOW)],
    }


def save(writer, plan, **records):
    changes = Changes({plan.source.digest: plan.source}, **{key: dict.fromkeys(each) for key, each in records.items()})
    for record in changes.runs:
        if record.is_current:
            changes.partitions.put(Partition.of(record), exists=True)
    with writer.transaction() as connection:
        recording.record_changes(connection, changes)


def contents(store):
    """Each table's rows, with which of their values are NULL, since a JSON null is read just the same."""
    with store.reading() as connection:
        return {
            name: sorted(map(repr, connection.execute(select(table, *(column.is_(None) for column in table.c)))))
            for name, table in schema.metadata.tables.items()
        }


def prune_rows(connection, rows):
    keys = rows.find(connection, 10**6)
    return rows.delete(connection, keys) if keys else 0


def prune(connection, before):
    """Takes the steps of a prune in one transaction, but for the guards and the audit trail."""
    for batch in list(upkeep.old_runs(connection, before)):
        upkeep.delete_runs(connection, upkeep.expired_among(connection, batch, before))
    for rows in (upkeep.old_due_times(before), upkeep.old_events(before)):
        prune_rows(connection, rows)
    upkeep.delete_sources(connection, upkeep.unused_sources(connection))
