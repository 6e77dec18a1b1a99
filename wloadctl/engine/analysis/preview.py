"""A dry run: applies a command to a copy of the engine, and says which nodes would then run, and which be stopped."""

import math
from typing import NamedTuple

from wloadctl.contract.states import State
from wloadctl.engine.analysis.simulation import Simulation
from wloadctl.engine.changes import Decision, Start
from wloadctl.engine.commands import Command, WorkOn
from wloadctl.engine.run import Run
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


class WouldRun(NamedTuple):
    name: str  # `PLAN/JOB` for a job of a child run, and `PLAN@DATE (run N)/JOB` for one in a repair across plans
    tag: str
    provisos: list[str]  # what it still depends on whether it runs


class Preview(NamedTuple):
    run: int
    would_run: list[WouldRun]
    would_stop: list[str]


def preview(simulation: Simulation, command: Command[Run]) -> Preview:
    live = {number: list(each.live) for number, each in simulation.runs.items()}
    run = simulation.apply(command)
    halted = [node.name for node in live.get(run.number, ()) if run.halt_on(node) or node not in run.live]
    others = [each for each in simulation.changed_runs if each is not run and each.record.active and not each.halts]
    begun = {
        each: {node.name for node in each.tree if each[node].ended or node in each.live} for each in (run, *others)
    }
    for each in begun:
        simulation.let_start(each, "afterprevious", "maxruns")
    simulation.apply(WorkOn(frozenset(each.number for each in begun)))
    decisions: list[Decision] = []
    simulation.play(observe=lambda changes: decisions.extend(changes.decisions))
    would_run = [
        WouldRun(node.name if each is run else f"{_name_of(each)}/{node.name}", node.tag, provisos)
        for each in sorted(begun, key=lambda each: (each is not run, each.record.ended_at or math.inf))
        for node in each.tree
        if not node.is_group and node.name not in begun[each] and (provisos := _provisos(each, node)) is not None
    ]
    started = ((simulation.runs[each.attempt.run], each.attempt) for each in decisions if isinstance(each, Start))
    in_children = {f"{child.record.plan}/{attempt.node}": None for child, attempt in started if child not in begun}
    return Preview(run.number, would_run + [WouldRun(name, "job", []) for name in in_children], halted)


def _name_of(run: Run) -> str:
    return f"{run.record.plan}@{run.record.rundate} (run {run.number})"


def _provisos(run: Run, node: Node) -> list[str] | None:
    """Says, after the simulation, what it still depends on whether the node runs. Returns None if it does not run."""
    lineage, record = list(node.lineage()), run[node]
    conditions = filter(None, (each.setting(attr.CONDITION) for each in lineage))
    provisos = [each.text for each in conditions if each.parsed.uses.jobs]  # a simulation cannot know what a job says
    is_left_out = record.ended and (not record.cycle or record.state in (State.BLOCKED, State.CANCELLED))
    may_be_let_in = provisos and record.state is State.SKIPPED
    if any(run[each].override for each in lineage) or (is_left_out and not may_be_let_in):
        return None
    if holder := run.holder(node):
        provisos.append(f"{holder.name} is released")
    return [*provisos, "the run is resumed"] if run.record.paused else provisos
