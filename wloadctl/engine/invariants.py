"""What is true of the engine's state between any two commands. The seeded simulation checks it after each."""

from collections import Counter
from collections.abc import Iterator

from wloadctl.contract.states import RunState, State
from wloadctl.engine.run import Run
from wloadctl.engine.world import World, ref


def violations(world: World) -> Iterator[str]:
    """Yields a sentence for each invariant that does not hold."""
    for run in world.runs.values():
        yield from (f"run {run.number}: {problem}" for problem in _of_run(run))
    yield from _of_resources(world)
    for name, runs in world.runs_of.items():
        records = [run.record for run in world.runs.values() if run.record.plan == name]
        if runs.active.keys() != {record.number for record in records if record.active}:
            yield f"the active runs of {name} are miscounted"
        if runs.regular.keys() != {record.number for record in records if record.active and not record.backfilling}:
            yield f"the regular runs of {name} are miscounted"
        if runs.running.keys() != {record.number for record in records if record.state is RunState.RUNNING}:
            yield f"the running runs of {name} are miscounted"


def _of_run(run: Run) -> Iterator[str]:
    for node in run.tree:
        record = run[node]
        if record.unmet != sum(not run[need].ended for need in run.tree.needs(node)):
            yield f"the needs of {node.name} are miscounted"
        if record.unfinished != sum(not run[child].ended for child in run.tree.children(node)):
            yield f"the children of {node.name} are miscounted"
        if record.ended and record.unfinished:
            yield f"{node.name} has ended before its children"
        if (record.held, bool(record.halt)) != (node in run.holds, node in run.halts):
            yield f"the hold or halt of {node.name} is not in its run's list"
        if node in run.live and (record.ended or record.state in (State.PENDING, State.RETRYING)):
            yield f"{node.name} is {record.state}, and has an attempt under way"
        if not node.is_group and record.state is State.RUNNING and node not in run.live:
            yield f"{node.name} is running, and has no attempt"
    if not run.record.active and run.live:
        yield "it has ended with an attempt under way"


def _of_resources(world: World) -> Iterator[str]:
    dispatcher = world.dispatcher
    jobs = {ref(run, node): each for run in world.runs.values() for node, each in run.live.items() if each.key}
    used: Counter[str] = Counter()
    for subject, attempt in jobs.items():
        used[attempt.queue or ""] += attempt.slots
        if subject not in dispatcher.held:
            yield f"{attempt.node} has a process, and holds nothing"
    if +used != +dispatcher.used:
        yield "the slots in use are not those of the live jobs"
    if set(world.by_key.values()) != jobs.keys():
        yield "the attempts' keys are not those of the live jobs"
    for subject in (*dispatcher.held, *dispatcher.tickets):
        if subject.run not in world.runs or world.runs[subject.run][subject.node].ended:
            yield f"{subject.node.name} has ended, and still holds or waits for something"
