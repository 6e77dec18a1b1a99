"""Makes a plan of each folder of a Control-M export.

A plan's run stands for one order date: it is due at New Day, and its run date is ODATE. We have never run Control-M, so
a reading that its documents leave open is a note.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from wloadctl.errors import Refusal
from wloadctl.importers.controlm.actions import carry_actions
from wloadctl.importers.controlm.clock import Clock, minutes_of
from wloadctl.importers.controlm.commands import carry_command, written_command
from wloadctl.importers.controlm.conditions import read_conditions, resolve_conditions
from wloadctl.importers.controlm.days import DayRules, schedule
from wloadctl.importers.controlm.export import read_export
from wloadctl.importers.controlm.forcing import carry_forcing
from wloadctl.importers.controlm.layout import assemble, read_folder
from wloadctl.importers.controlm.links import link
from wloadctl.importers.controlm.node import Folder, Node
from wloadctl.importers.controlm.patterns import carry_patterns
from wloadctl.importers.controlm.resources import carry_resources
from wloadctl.importers.controlm.set_times import add_past_date, carry_set_times
from wloadctl.importers.controlm.variables import Variables
from wloadctl.importers.draft import Conversion
from wloadctl.importers.text import Names, Untranslatable


def convert(path: str, new_day: str | None, encoding: str | None) -> Conversion:
    if (minutes := minutes_of(new_day or "00:00")) is None:
        raise Refusal(f"--new-day {new_day} is not a time of day; write HH:MM, such as 07:00")
    clock, conversion, plan_names = Clock(minutes), Conversion(), Names()
    folders = [read_folder(entry, plan_names, clock) for entry in read_export(path, encoding)]
    nodes = [node for folder in folders for node in folder.nodes]
    rules, variables = DayRules(conversion), Variables(conversion)
    for node in nodes:
        variables.define(node)
        read_conditions(node)
        with _or_failing(node):
            rules.read(node)
        with _or_failing(node):
            carry_actions(node)
        resolve_conditions(node, variables)
    add_flows = carry_forcing(folders)
    for folder in folders:
        schedule(folder, minutes)
    for node in nodes:
        _carry_work(node, variables, clock, conversion)
    link(nodes, clock)
    for add_flow in add_flows:
        add_flow()
    for folder in folders:
        _carry_set_times(folder, clock)
    servers = {folder.nodes[0].entry.take("DATACENTER") for folder in folders} - {""}
    for folder in folders:
        line = folder.nodes[0].entry.line
        if not new_day:
            folder.plan.note(line, "New Day is not in the export, and is taken to be 00:00; give it with --new-day")
        if len(servers) > 1:
            folder.plan.note(line, f"the servers {', '.join(sorted(servers))} now share their conditions and locks")
        conversion.plans.append(assemble(folder, variables))
    return conversion


@contextmanager
def _or_failing(node: Node) -> Iterator[None]:
    try:
        yield
    except Untranslatable as problem:
        node.problems.append(str(problem))


def _carry_set_times(folder: Folder, clock: Clock) -> None:
    if jobs := [job for job in folder.jobs if job.set_times]:
        is_past_date = add_past_date(folder, clock)
        for job in jobs:
            with _or_failing(job):
                carry_set_times(job, clock, is_past_date)


def _carry_work(node: Node, variables: Variables, clock: Clock, conversion: Conversion) -> None:
    if node.entry.flag("CONFIRM"):
        node.draft.fields["autorun"] = "N"
    with _or_failing(node):
        clock.carry(node)
    with _or_failing(node):
        carry_resources(node, variables, conversion)
    if node.is_job:
        with _or_failing(node):
            carry_command(node, variables)
        with _or_failing(node):
            carry_patterns(node, variables, conversion)
        if any(each.problems for each in node.lineage()):
            node.draft.comments += filter(None, [written_command(node)])
