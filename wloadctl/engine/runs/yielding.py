"""Keeps `maxruns` from deadlocking plans that wait for each other.

A run that needs another run of its own plan, by whatever way through other plans, yields its place to that run. It does
so only while it has no job running, and starts none until it has a place again, so `maxruns` still bounds the work.
A backfill's run that has begun no work yields in the same way to any other run that wants its place.
"""

from collections.abc import Iterator

from wloadctl.contract.states import RunState
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.runs import admission
from wloadctl.engine.topics import AttemptsOf, PlacesOf, Topic
from wloadctl.engine.triggers import fires
from wloadctl.engine.world import Places, World


class _Search:
    """Finds the active runs that one run needs, directly or not."""

    def __init__(self, world: World, asker: Run) -> None:
        self._world, self._places = world, world.places_of(asker)
        self.topics: dict[Topic, None] = {}  # after which the answer may be another
        self.needs_due_time = False  # of its own plan, that waits to become a run
        self.found: dict[Run, None] = {}
        todo = [asker]
        for run in todo:
            for other in self._needed_by(run):
                if other not in self.found and other is not asker:
                    self.found[other] = None
                    todo.append(other)

    def _needed_by(self, run: Run) -> Iterator[Run]:
        world = self._world
        self.topics[AttemptsOf(run.number)] = self.topics[PlacesOf(run.record.plan)] = None
        if not _has_place(run):
            yield from self._holders(world.places_of(run))
            yield from filter(None, [admission.twin_of(world, run)])
        if (previous := admission.blocking_partition(world, run)) and previous.run in world.runs:
            yield world.runs[previous.run]
        if yielder := world.yielder_of(run):
            yield yielder
        waits = (kind_of(node).awaited(NodeScope(world, run, node)) for node in run.live)
        for plan, numbers, has_due_time in filter(None, waits):
            self.topics[PlacesOf(plan)] = None
            yield from filter(None, map(world.runs_of[plan].active.get, numbers))
            if has_due_time:
                self.needs_due_time |= Places(plan) == self._places
                yield from self._holders(Places(plan))

    def _holders(self, places: Places) -> list[Run]:
        return [] if places == self._places else self._world.holders(places)


def needed_by(world: World, run: Run) -> list[Run]:
    """The active runs that a run waits for, directly or not, but for those that only have its own places."""
    return list(_Search(world, run).found)


def _has_place(run: Run) -> bool:
    return run.record.state is RunState.RUNNING and not run.record.yielded


def _has_jobs(world: World, run: Run) -> bool:
    children = (world.runs.get(run[node].child or 0) for node in run.live)
    return any(each.key for each in run.live.values()) or any(_has_jobs(world, each) for each in children if each)


def _wanted(world: World, asker: Run, search: _Search) -> Run | None:
    """The earliest run of the asker's plan that it needs, and that lacks only a place."""
    own = (run for run in search.found if run.record.active and world.places_of(run) == world.places_of(asker))
    for run in sorted(
        (run for run in own if not _has_place(run)), key=lambda run: (run.record.period.order, run.number)
    ):
        is_stopped = world.is_frozen(run, run.root) or admission.is_kept_back(world, run)
        is_held_up = is_stopped or admission.blocking_partition(world, run)
        if not is_held_up and not (run.record.yielded and asker in _Search(world, run).found):
            return run
    return None


def _give_place(world: World, run: Run) -> None:
    if run.record.yielded:
        world.edit_run(run).yielded, run.record.reason = False, ""
        world.visit_all(run, run.root)
    else:
        admission.start(world, run)


def hand_back(world: World, name: str, *, to_backfills: bool) -> None:
    """Gives each free place to a run that has yielded its own, or to another run that this one needs."""
    for run in [run for run in world.runs_of[name].running.values() if run.record.backfilling is to_backfills]:
        while run.record.yielded and world.has_room(run) and not admission.is_place_wanted(world, run):
            _give_place(world, _wanted(world, run, _Search(world, run)) or run)


def _yield(world: World, run: Run, reason: str) -> None:
    world.edit_run(run).yielded, run.record.reason = True, reason
    world.visit_all(run, run.root)
    world.agenda.announce(PlacesOf(run.record.plan))
    world.agenda.add(run.record.plan)


def make_way(world: World, name: str) -> list[Topic]:
    """Has the runs of a plan yield to those that they need. Returns the topics after which to look again."""
    runs, entry = world.runs_of[name], world.loaded.get(name)
    holders, topics = [run for run in runs.running.values() if _has_place(run)], list[Topic]()
    if len(runs.active) == len(holders) and not (entry and entry.waiting):
        return topics
    for run in holders:
        if not run.record.has_begun and not world.has_room(run) and admission.is_place_wanted(world, run):
            _yield(world, run, "it has begun no job, and has yielded its place to a run that is not of a backfill")
            continue
        if not (run.plan.waits_for_runs or world.yielder_of(run) or run.record.parent):
            continue
        search = _Search(world, run)
        topics += search.topics
        if _has_jobs(world, run):
            continue
        if wanted := _wanted(world, run, search):
            _yield(world, run, f"it has yielded its place under maxruns to run {wanted.number}, which it needs")
            _give_place(world, wanted)
        elif search.needs_due_time and entry and entry.waiting and world.owned_runs is None:
            fires.start_first(world, entry)
    return list(dict.fromkeys(topics))
