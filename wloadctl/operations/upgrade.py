"""Which of the plans that an earlier release loaded work differently in this one. CHANGELOG.md has each change."""

import os
from collections.abc import Callable, Iterator, Mapping

from wloadctl.config.model import Config
from wloadctl.operations.context import AppContext
from wloadctl.plan import attributes as attr
from wloadctl.plan.language import LANGUAGE
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.reader import OF_EACH_COPY_THAT_IS_READ
from wloadctl.plan.tags import Kind
from wloadctl.schedule import is_intraday

_IMPORTED = b"Imported by wloadctl from "

# Each change with its step, and the test that finds the nodes which it affects.
_OF_NODES: Mapping[str, Callable[[Node], object]] = {
    "a waitfor now asks for every partition of a date, also for the run that closes a day of an intraday plan, and "
    "can end warning; compare it with docs/estates.md": lambda node: node.kind is Kind.WAITFOR,
    "a filewatch now waits until its files have not changed for 10 seconds; set settle to 0 if they appear whole": (
        lambda node: node.kind is Kind.FILEWATCH and not node.has(attr.SETTLE)
    ),
    "** in a filewatch now reaches any depth; write * for one level": (
        lambda node: node.kind is Kind.FILEWATCH and "**" in node.text(attr.PROGNAME)
    ),
    "a condition, time or loop that reads a copy's values is now resolved for each copy; if it means those of an "
    "outer fan-out, move it to a group around the node": (
        lambda node: node.is_copy and any(name in node.own for names in OF_EACH_COPY_THAT_IS_READ for name in names)
    ),
    "what a modivarv sets in a copy or an instance is now that one's own; hand the value out as an output": (
        lambda node: node.kind is Kind.MODIVARV and node.owner
    ),
    "a modivarv now fails if it would store an empty value, or one from a failed job; give it a condition for the "
    "one, or runif always for the other": lambda node: node.kind is Kind.MODIVARV and "$(" in node.text(attr.PARA),
    "with runif any-passed, a need that was skipped no longer makes up for one that failed; write always if the node "
    "is to run all the same": lambda node: node.text(attr.RUNIF).lower() == "any-passed",
    "a partial run now waits at an autorun N node before its own nodes; release that": (
        lambda node: node.constant(attr.AUTORUN) is not True
    ),
    "the deadline of a run by hand now counts from the scheduled due time; try one out with simulate": (
        lambda node: node.has(attr.DEADLINE)
    ),
}
_OF_PLANS: Mapping[str, Callable[[Plan, Config], object]] = {
    "afterprevious now asks for every earlier partition, and a correction makes later runs stale; rerun with "
    "--across-plans, or ack them": lambda plan, _: plan.options.afterprevious,
    "a plan that reads prevduetime now catches up on all its due times; set catchup to latest if it may skip some": (
        lambda plan, _: plan.reads_its_window and not plan.options.catchup and is_intraday(plan.options.schedule)
    ),
    "$(file) now has the inbox's real path, and a run in doubt stays in status; do not compare it with the glob": (
        lambda plan, _: plan.options.onfile
    ),
    "** in an onfile now reaches any depth; write * for one level, above all if finished files lie below the inbox": (
        lambda plan, _: "**" in (plan.options.onfile or "")
    ),
    "output is now read as UTF-8, whatever the plan's encoding is; if jobs print in that, set logencoding": (
        lambda plan, _: plan.encoding != "utf-8" and not all(it.has(attr.LOGENCODING) for it in plan.of_kind(Kind.JOB))
    ),
    "a message that holds the attempt's own secret now fails it; let the next job read the secret itself": (
        lambda plan, _: {"secret", "getjretmsg"} <= plan.functions.keys()
    ),
    "a run now stays in the real folder that a link led to at its start; repair with --latest-plan for a later one": (
        lambda plan, _: os.path.realpath(folder := os.path.dirname(plan.source.path)) != folder
    ),
    "sbatch now gets only a few variables; if it needs another, set that in a wrapper script": (
        lambda plan, config: any(_is_on_slurm(node, config) for node in plan.placements)
    ),
    "the importers now keep closer to what they import; import it again": (
        lambda plan, _: _IMPORTED in plan.source.files[plan.source.path]
    ),
}


def changes_for_plans(context: AppContext) -> Iterator[str]:
    """Yields each change that affects such plans, with their names and the first place in each."""
    affected: dict[str, list[str]] = {}
    for name, plan in sorted(context.all_parsed_plans().items()):
        if plan.source.language < LANGUAGE and not plan.problem:
            for change, place in _changes_for(plan, context.config):
                affected.setdefault(change, []).append(f"{name} ({place})")
    for change, plans in affected.items():
        yield f"{change}. It affects {', '.join(plans)}"
    if affected:
        yield "an earlier release loaded those plans; `wloadctl load` each again when you have checked it"


def _changes_for(plan: Plan, config: Config) -> Iterator[tuple[str, str]]:
    for change, affects_node in _OF_NODES.items():
        if node := next(filter(affects_node, plan.written), None):
            yield change, node.place
    yield from ((change, plan.source.path) for change, affects in _OF_PLANS.items() if affects(plan, config))


def _is_on_slurm(node: Node, config: Config) -> bool:
    agent = config.agents.get(node.constant(attr.AGENTID) or "")
    members = [config.agents[name] for name in agent.members] if agent and agent.kind == "pool" else [agent]
    return any(each and each.kind == "slurm" for each in members)
