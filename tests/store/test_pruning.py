"""What a prune leaves."""

from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import select

from tests.store.samples import NOW, a_plan, a_run, prune, prune_rows, save
from wloadctl.contract.states import FireResult, RunState, Trigger
from wloadctl.engine import Fire, LoadedPlan, NodeRecord
from wloadctl.store import attention, outbox, recording, schema, upkeep
from wloadctl.store.database import sqlite_url
from wloadctl.store.recording import AuditEntry, OutboxEntry
from wloadctl.store.store import Store
from wloadctl.store.writer import Writer

LATER = NOW + 1


@pytest.fixture
def plan(tmp_path):
    return a_plan(tmp_path)


def prune_runs(writer):
    """Returns the numbers of the runs that are left, and of those that have left a trace."""
    with writer.transaction() as connection:
        prune(connection, LATER)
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
        assert prune_rows(connection, upkeep.old_audit_lines(LATER)) == 2
        assert upkeep.record_prune(connection, None, AuditEntry(LATER, "ann", "prune")) == 5
        assert sorted(connection.scalars(select(schema.audit.c.id))) == [2, 4, 5]


def test_an_alert_that_can_still_be_delivered_is_never_pruned(writer):
    with writer.transaction() as connection:
        recording.add_to_outbox(connection, [OutboxEntry(NOW, name, "failed", "") for name in ("ops", "ops", "gone")])
        outbox.record_delivery(connection, [2], "refused")
        assert outbox.delete_hopeless(connection, NOW, ["ops"]) == 0
        assert outbox.delete_hopeless(connection, LATER, ["ops"]) == 2
        assert list(outbox.waiting(connection, "ops", 0, 10)) == [1]


def test_what_has_come_into_use_since_the_search_is_spared(store, writer, plan, tmp_path):
    ran, loaded, unused = (a_plan(tmp_path, command) for command in ("ran", "loaded", "unused"))
    children = [a_run(plan, number, name="child", parent=parent) for number, parent in ((2, 1), (3, 2), (5, 4), (6, 5))]
    save(writer, plan, runs=[a_run(plan, 1), a_run(plan, 4), *children, a_run(plan, 7), a_run(plan, 8, name="child")])
    for each in (ran, loaded, unused):
        save(writer, each, fires=[Fire("plan", 1, FireResult.MISSED)])
    events = upkeep.old_events(LATER)
    with writer.transaction() as connection:
        connection.execute(schema.events.insert(), [{"name": name, "rundate": "1", "sent_at": NOW} for name in "ab"])
        (batch,) = upkeep.old_runs(connection, LATER)
        keys, texts = events.find(connection, 9), upkeep.unused_sources(connection)
    save(writer, ran, runs=[a_run(ran, 1, RunState.RUNNING)])
    save(writer, loaded, plans=[LoadedPlan("plan", loaded.source.digest, versions=[{"source": loaded.source.digest}])])
    with writer.transaction() as connection:
        connection.execute(schema.events.update().where(schema.events.c.name == "a").values(sent_at=LATER))
        assert [each.number for each in upkeep.expired_among(connection, batch, LATER)] == [4, 5, 6]
        assert (len(keys), events.delete(connection, keys), len(texts)) == (2, 1, 3)
        upkeep.delete_sources(connection, texts)
        assert texts.difference(connection.scalars(select(schema.sources.c.digest))) == {unused.source.digest}


def test_a_batch_has_few_runs_and_few_nodes(store, writer, plan, monkeypatch):
    monkeypatch.setattr(upkeep, "BATCH_ROWS", 10)
    nodes = [NodeRecord(run, f"n{n}") for run, count in {1: 11, 2: 6, 3: 4, 4: 1}.items() for n in range(count)]
    save(writer, plan, runs=[a_run(plan, number) for number in range(1, 31)], nodes=nodes)
    with store.reading() as connection:
        assert list(map(len, upkeep.old_runs(connection, LATER))) == [1, 2, 20, 6]


HISTORIES = {  # the fields of run n of so many
    "one plan": lambda n, _: {"rundate": str(n)},
    "many plans": lambda n, count: {"plan": f"p{n % (count // 10)}", "rundate": str(n)},
    "one date again and again": lambda n, count: {"replaced_by": n + 1 if n < count else None},
    "trials after runs": lambda n, count: {"rundate": str(n), "local": n > count // 2},
    "children": lambda n, _: {"rundate": str(n)} | ({"trigger": Trigger.FLOW, "parent": n - 1} if n % 2 == 0 else {}),
}


@pytest.mark.parametrize("history", HISTORIES)
def test_pruning_and_finding_failures_take_steps_in_proportion_to_the_runs(plan, tmp_path, history):
    def steps(count):
        """Counts SQLite's instructions, by the hundred."""
        states = (RunState.FAILED, *[RunState.SUCCEEDED] * 3)
        runs = [
            replace(a_run(plan, n, states[(n - 1) % 4]), **HISTORIES[history](n, count)) for n in range(1, count + 1)
        ]
        with closing(Store(sqlite_url(tmp_path / f"{count}.db"), {})) as store, closing(Writer(store.engine)) as writer:
            save(writer, plan, runs=runs)
            with writer.transaction() as connection:
                taken = []
                connection.connection.driver_connection.set_progress_handler(lambda: taken.append(1), 100)
                connection.execute(select(schema.runs.c.number).where(attention.needs_a_person())).all()
                prune(connection, LATER)
        return len(taken)

    assert steps(800) < 5 * steps(200)
