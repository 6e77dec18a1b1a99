"""The work of a question must not grow with the history. It is counted in steps of SQLite's virtual machine."""

from contextlib import closing

import pytest
from sqlalchemy import event

from tests.store.samples import a_plan, a_run, save
from wloadctl.config.model import Config
from wloadctl.contract.catalogue import decode
from wloadctl.contract.states import FireResult, Outcome, RunState, State
from wloadctl.engine import Attempt, Fire, LoadedPlan, NodeRecord, Period, Span
from wloadctl.home import Home
from wloadctl.operations.admission import answer_query
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext
from wloadctl.operations.runs import find_run
from wloadctl.store import recording
from wloadctl.store.recording import AuditEntry
from wloadctl.store.writer import Writer

SHORT, LONG = 6000, 18_000  # both are more than any sample that a report takes
FAILURES = range(2, 40, 2)  # `status` looks at each kept failure, to see whether it has been replaced
QUESTIONS = {
    "overview": {},
    "plans": {},
    "runs": {"plan": "plan"},
    "status": {"run": "plan@2027-01-04"},
    "why": {"run": "plan"},
    "partitions": {"plan": "plan", "first": "2027-01-01", "last": "2027-01-09"},
    "fires": {"plan": "plan"},
    "audit": {"run": "1"},
    "queues": {},
    "jobs": {"first": "2027-01-05", "last": "2027-01-31", "slowest": True},
}


def context_with(folder, count):
    plan, context, numbers = (
        a_plan(folder),
        AppContext(Home(str(folder / "home")), Config(), is_owner=True),
        range(1, count + 1),
    )
    ended = {"queue": "default", "queued_at": 0, "ended_at": 2, "outcome": Outcome.SUCCESS}
    context.home.create()
    with closing(Writer(context.store.engine)) as writer:
        save(
            writer,
            plan,
            plans=[LoadedPlan("plan", plan.source.digest, versions=[{"source": plan.source.digest, "loaded_at": 1}])],
            runs=[
                a_run(
                    plan,
                    n,
                    RunState.FAILED if n in FAILURES else RunState.SUCCEEDED,
                    ended_at=n,
                    replaced_by=None if n == count else n + 1,
                )
                for n in numbers
            ],
            nodes=[NodeRecord(n, "a", State.SUCCEEDED, attempts=1) for n in numbers],
            attempts=[Attempt(n, "a", 1, "", 1, **ended) for n in numbers],
            fires=[Fire("plan", n, FireResult.STARTED if n % 2 else FireResult.MISSED) for n in numbers],
        )
        with writer.transaction() as connection:
            recording.record_audit_entries(connection, [AuditEntry(n, "ops", "trigger", run=n) for n in numbers])
    return context


@pytest.fixture(scope="module")
def contexts(tmp_path_factory):
    made = [context_with(tmp_path_factory.mktemp("history"), count) for count in (SHORT, LONG)]
    yield made
    for context in made:
        context.store.close()


def assert_no_growth(contexts, ask):
    def steps(context):
        counted = []

        def count(connection, *_):
            connection.set_progress_handler(lambda: counted.append(1), 10)

        event.listen(context.store.engine, "checkout", count)
        ask(context)
        event.remove(context.store.engine, "checkout", count)
        return len(counted)

    short, long = map(steps, contexts)
    assert 0 < long < short + 100


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_report_costs_no_more_on_a_longer_history(contexts, name):
    assert_no_growth(
        contexts, lambda context: answer_query(context, Caller.local("test"), decode(name, QUESTIONS[name]))
    )


def test_nor_does_recovery_or_what_the_engine_and_a_repair_ask(contexts):
    def ask(context):
        store = context.store
        return (
            store.snapshot(),
            store.period_beside("plan", Period("20270105"), -1),
            store.partitions("plan", Span.of("20270104")),
            store.side_failures("plan", Period("20270104")),
            store.durations("plan"),
            store.first_active("plan", RunState.RUNNING),
            store.scheduled_run("plan", "20270105"),
            store.holders(),
            find_run(context, "plan", to_change=True),
        )

    assert_no_growth(contexts, ask)
