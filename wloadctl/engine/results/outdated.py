"""Nodes that went by outputs which a repair of the same run has changed since."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from wloadctl.contract.states import PASSED, CaveatKind
from wloadctl.engine.nodes import origins
from wloadctl.engine.records import Caveat
from wloadctl.engine.results import caveats
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.node import Node


def note_repeat(world: World, run: Run, afresh: Iterable[Node], continued: Iterable[Node] = ()) -> None:
    """Notes what others have read of these nodes, and of the groups around them, before they are run again."""
    forgetting = set(afresh)
    if not (keys := {key for node in run.touched() if node not in forgetting for key in run[node].read or ()}):
        return
    at_stake = {around for node in (*forgetting, *continued) for around in node.lineage()}
    repeated = dict(run.record.repeated or {})
    for key in sorted(keys):
        if origins.source_of(run, key)[0] in at_stake and (given := _digest_now(world, run, key)):
            repeated[key] = sorted({*repeated.get(key, ()), given})
    world.edit_run(run).repeated = repeated or None


def review(world: World, run: Run) -> None:
    """Gives the run a caveat for each node that is outdated, and none for any other."""
    if not (repeated := run.record.repeated):
        return
    present = {key: _digest_now(world, run, key) for key in repeated}
    found: dict[Node, Caveat] = {}
    for reader, key, used in _readings(run):
        source, name = origins.source_of(run, key)
        if not source or used not in repeated.get(key, ()) or present[key] in (None, used):
            continue
        if run[source].state in PASSED and not reader.contains(source) and not source.contains(reader):
            what = "message" if name == origins.MESSAGE else f"output {name}"
            reason = f"{reader.name} went by the {what} of {source.name}, which was run again and gave another"
            whole = _with_its_fellow_copies(reader, source)
            found.setdefault(whole, Caveat(kind=CaveatKind.OUTDATED, node=whole.name, reason=reason))
    caveats.replace(world, run, CaveatKind.OUTDATED, [found[node] for node in sorted(found, key=lambda it: it.order)])


def outdated_nodes(run: Run) -> list[Node]:
    names = (each["node"] for each in run.record.caveats or () if each["kind"] == CaveatKind.OUTDATED)
    return [node for name in names if (node := run.tree.by_name.get(name or ""))]


def _readings(run: Run) -> Iterator[tuple[Node, str, str]]:
    """What has been read for good. A gate that waits, and a job that has yet to pass, will read again."""
    for node in run.touched():
        record = run[node]
        has_acted = record.state in PASSED or node in run.live or (record.cycle and not node.is_job)
        if record.read and has_acted:
            yield from ((node, key, used) for key, used in record.read.items())


def _digest_now(world: World, run: Run, key: str) -> str | None:
    """Of what a node gives at present. None if that is not known."""
    node, name = origins.source_of(run, key)
    if node and run[node].ended:
        with suppress(Refusal):  # the child of a flow is running again
            return origins.digest_given(world, run, node, name)
    return None


def _with_its_fellow_copies(reader: Node, source: Node) -> Node:
    """The outermost fan-out whose copies all read that source as this node does, or else the node itself."""
    return [reader, *(each for each in reader.lineage() if each.fans_out and not each.contains(source))][-1]
