import sqlite3

import pytest

from tests.store.samples import AWKWARD, NOW, a_night, a_plan, a_run, contents, prune, save
from wloadctl.contract.states import FireResult, Outcome, RunState, Trigger
from wloadctl.engine import Attempt, BackfillRecord, Changes, DeadlineRecord, Fire, LoadedPlan, NodeRecord, Period, Span
from wloadctl.store import backfills, deadlines, history, jobs, outbox, recording, schema
from wloadctl.store.database import StoreError
from wloadctl.store.recording import AuditEntry, OutboxEntry, record_changes


@pytest.fixture
def plan(tmp_path):
    return a_plan(tmp_path)


def test_a_snapshot_gives_back_exactly_what_was_stored_and_still_matters(store, writer, plan, tmp_path):
    save(writer, plan, **(night := a_night(plan)))
    save(writer, plan, runs=[a_run(plan, 2)])
    (tmp_path / "plan.xml").unlink()
    snapshot = store.snapshot()
    (entry,), (run,) = snapshot.plans, snapshot.runs
    night["plans"][0].waiting = night["fires"][1:]
    assert snapshot.last_number == 2
    assert repr([entry, run.record, *run.live.values()]) == repr(
        [*night["plans"], *night["runs"], night["attempts"][1]]
    )
    assert repr([run[node] for node in list(run.tree)[1:]]).replace("unmet=1", "unmet=0") == repr(night["nodes"])


def test_a_due_time_and_an_attempt_number_each_have_one_row(store, writer, plan):
    for result, code in ((FireResult.WAITING, None), (FireResult.MISSED, 3)):
        save(writer, plan, fires=[Fire("plan", NOW, result)], attempts=[Attempt(1, "a", 1, "", NOW, exit_code=code)])
    with store.reading() as connection:
        assert [fire.result for fire in history.fires_of(connection, "plan", 9)] == [FireResult.MISSED]
        assert [attempt.exit_code for attempt in history.attempts_of_node(connection, 1, "a", 9)] == [3]


def test_a_turn_that_breaks_a_constraint_stores_nothing_and_the_writer_goes_on(store, writer, plan):
    empty = contents(store)
    with pytest.raises(StoreError):
        save(writer, plan, runs=[a_run(plan, number, request_key="same") for number in (1, 2)])
    assert contents(store) == empty
    save(writer, plan, runs=[a_run(plan, 1), a_run(plan, 2)])
    assert store.snapshot().last_number == 2


def test_a_reader_sees_one_moment_and_holds_up_no_writer(store, writer, plan):
    with store.reading() as connection:
        assert not history.find_runs(connection, 9)
        save(writer, plan, runs=[a_run(plan, 1)])
        assert not history.find_runs(connection, 9)
    assert store.run(1)


def test_the_engines_questions_about_the_past(store, writer, plan):
    dates = ["20270103", "20270103", "20270101", "20270104"]
    runs = [a_run(plan, number, RunState.FAILED, rundate=date) for number, date in enumerate(dates, 1)]
    ends = [(1, Outcome.SUCCESS), (2, Outcome.SUCCESS), (9, Outcome.WARNING), (500, Outcome.ERROR)]
    attempts = [Attempt(run, "a", 1, "", 0, ended_at=end, outcome=how) for run, (end, how) in enumerate(ends, 1)]
    save(writer, plan, runs=runs, attempts=attempts)
    assert [store.period_beside("plan", Period("20270103"), step) for step in (-1, 1)] == [
        Period("20270101"),
        Period("20270104"),
    ]
    assert [(each.run, each.state) for each in store.partitions("plan", Span.of("20270103"))] == [(2, "failed")]
    assert (store.period_beside("plan", Period("20270101"), -1), store.durations("plan")) == (None, {"a": 2})
    assert not store.event("go", "20270104")


def test_history_is_paged_newest_first(store, writer, plan):
    runs = [a_run(plan, number, name="plan" if number % 2 else "other") for number in range(1, 10)]
    attempts = [Attempt(9, "a", n, "", 5, queue="default", queued_at=4, ended_at=8) for n in range(1, 6)]
    nodes, plans = [NodeRecord(9, "a", attempts=5)], [LoadedPlan("other", plan.source.digest)]
    save(writer, plan, runs=runs, attempts=attempts, nodes=nodes, plans=plans)
    with writer.transaction() as connection:
        recording.record_audit_entries(connection, [AuditEntry(NOW, AWKWARD, "hold", run=run) for run in (1, 2, 1)])
    with store.reading() as connection:
        assert [run.number for run in history.find_runs(connection, 2, before=7, plan="plan")] == [5, 3]
        assert [run.number for run in history.latest_runs(connection, NOW).values()] == [8]
        assert [attempt.number for attempt in history.attempts_of_run(connection, 9, 2)] == [4, 5]
        assert [
            (audit_entry.id, audit_entry.actor)
            for audit_entry in history.audit_entries(connection, 9, [schema.audit.c.id < 3], run=1)
        ] == [(1, AWKWARD)]
        assert history.count_runs(connection, RunState.SUCCEEDED, NOW, None) == 9
        assert history.queue_times(connection, 3) == {"default": (1, 3)}


def test_delivering_letters_discards_those_of_one_channel_and_no_later_one(store, writer):
    letters = [OutboxEntry(NOW, channel, "failed", AWKWARD) for channel in ("ops", "chat", "ops", "ops")]
    with writer.transaction() as connection:
        recording.add_to_outbox(connection, letters)
        found = outbox.waiting(connection, "ops", 0, 2)
        outbox.record_delivery(connection, found, None)
        assert list(found.values()) == [letters[0], letters[2]]
        assert [(each.channel, each.alerts, each.since) for each in outbox.backlogs(connection)] == [
            ("chat", 1, NOW),
            ("ops", 1, NOW),
        ]


def test_pruning_spares_what_is_active_recent_watched_last_or_a_kept_runs_child(store, writer, plan, tmp_path):
    old = a_plan(tmp_path, "old")
    save(writer, old, runs=[a_run(old, 1)], nodes=[NodeRecord(1, "a")], attempts=[Attempt(1, "a", 1, "", NOW)])
    runs = [
        a_run(plan, 2, RunState.RUNNING),
        a_run(plan, 3, ended_at=NOW + 9),
        a_run(plan, 4, RunState.FAILED, next_deadline=NOW + 9),
        a_run(plan, 5, RunState.FAILED),
        *(a_run(plan, number, name="child", parent=parent) for number, parent in ((6, 1), (7, 5), (8, None))),
    ]
    save(writer, plan, runs=runs, fires=[Fire("plan", 1), Fire("plan", 2, FireResult.MISSED)])
    with writer.transaction() as connection:
        prune(connection, NOW + 1)
        assert [run.number for run in history.find_runs(connection, 9)] == [8, 7, 5, 4, 3, 2]
    left = {name: len(rows) for name, rows in contents(store).items() if rows}
    assert left == {"runs": 6, "pruned_runs": 2, "partitions": 2, "fires": 1, "sources": 2, "source_files": 2}


@pytest.mark.parametrize(
    "change",
    [
        schema.runs.update().values(replaced_by=1),
        schema.runs.update().values(run_class="odd"),
        schema.runs.update().values(local=True),
        schema.runs.update().values(replaces=[2], has_begun=True),
        schema.runs.update().values(has_open_caveat=True),
        schema.partitions.update().values(parameters={"A": "1"}),
        schema.partitions.insert().values(plan="plan", rundate="20270104", intraday_due=0, digest="", run=2),
        schema.partitions.insert().values(plan="plan", rundate="20270105", intraday_due=0, digest="", run=1),
    ],
)
def test_the_database_refuses_what_cannot_be(writer, plan, change):
    save(writer, plan, runs=[a_run(plan, 1)])
    with pytest.raises(StoreError, match=r"(?i)constraint"), writer.transaction() as connection:
        connection.execute(change)


def test_a_list_of_any_length_and_any_text_is_asked_for_within_the_999_variables_of_an_old_sqlite(store, writer, plan):
    names = [f"{AWKWARD} ? %(a)s %s __[POSTCOMPILE_node_1] '); -- {number}" for number in range(1500)]
    save(writer, plan, runs=[a_run(plan, 1)], nodes=[NodeRecord(1, name) for name in (*names, "other")])
    with store.reading() as connection:
        if connection.dialect.name == "sqlite":
            connection.connection.driver_connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        for asked in (names, names[:1], []):
            assert {node.node for node, _ in jobs.with_last_attempts(connection, [1], asked)} == set(asked)


def test_the_questions_about_backfills_and_deadlines(store, writer, plan):
    queued = [a_run(plan, n, RunState.QUEUED, rundate=f"2027010{n}", backfill=1, backfilling=True) for n in (1, 2, 3)]
    for record in queued:
        record.trigger = Trigger.BACKFILL
    save(writer, plan, runs=queued, backfills=[BackfillRecord(1, "plan", "20270101", "20270103", 0, 3)])
    entries = [DeadlineRecord("plan", "20270101", None, "a", n, 0, 10, at, run=1) for n, at in enumerate([4, 12, None])]
    with writer.transaction() as connection:
        record_changes(connection, Changes(deadlines={("plan", Period("20270101")): {it.key: it for it in entries}}))
    assert [run.number for run in store.snapshot(most_queued=2).runs] == [1, 2]
    assert sorted(store.deadlines("plan", Period("20270101")), key=lambda it: it.key) == entries
    with store.reading() as connection:
        assert (backfills.sizes_of_the_rest(connection), history.active_plans(connection)) == (
            {1: {"plan": 3}},
            {"plan"},
        )
        assert [tuple(row) for row in deadlines.tallies(connection, 0, 20, None)] == [("plan", "a", 1, 1, 1, 0, 2)]
