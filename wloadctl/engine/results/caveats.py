"""What is wrong with a run although its nodes have passed. Each caveat needs a person, until it is mended or acked."""

from collections.abc import Callable

from wloadctl.contract.states import CaveatKind
from wloadctl.engine.records import Caveat
from wloadctl.engine.run import Run
from wloadctl.engine.world import World


def add(world: World, run: Run, kind: CaveatKind, reason: str, node: str | None = None) -> None:
    """Gives the run a caveat, unless it has one of that kind at that node."""
    if not has(run, kind, node):
        world.edit_run(run).caveats = [*(run.record.caveats or ()), Caveat(kind=kind, node=node, reason=reason)]


def has(run: Run, kind: CaveatKind, node: str | None = None) -> bool:
    return any((each["kind"], each["node"]) == (kind, node) for each in run.record.caveats or ())


def clear(world: World, run: Run, is_meant: Callable[[Caveat], bool]) -> None:
    if run.record.caveats:
        world.edit_run(run).caveats = [each for each in run.record.caveats if not is_meant(each)] or None
        world.announce_result(run.record.plan, run.record.period)


def replace(world: World, run: Run, kind: CaveatKind, found: list[Caveat]) -> None:
    """Makes these the run's only caveats of that kind."""
    caveats = [*(each for each in run.record.caveats or () if each["kind"] != kind), *found] or None
    if caveats != run.record.caveats:
        world.edit_run(run).caveats = caveats
        world.announce_result(run.record.plan, run.record.period)
