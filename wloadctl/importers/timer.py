"""Makes a plan of each job of a WLOADCTL timer, in which every job has a `timingplan` of its own."""

import os
from collections.abc import Iterator
from copy import deepcopy
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple

from lxml import etree

from wloadctl.errors import Refusal
from wloadctl.importers.draft import Conversion, Draft, Note, Table, failing_command
from wloadctl.importers.reading import Element, line_of, read_xml, refuse, require_few_jobs, tag_of
from wloadctl.importers.rendering import as_xml, read_back
from wloadctl.importers.text import Names, folder_path, node_name, plan_name
from wloadctl.plan import attributes as attr
from wloadctl.plan.jobtypes import site_job_type
from wloadctl.plan.language import RESERVED
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import TAGS
from wloadctl.schedule import parse_schedule

_NOT_NODES = {*RESERVED, "value"}
_CONTAINERS = ("plan", "serial", "parallel")
_NO_COMMAND = "has no command yet"


class _Place(NamedTuple):
    """What a node inherits. It is read once for each group, since thousands of jobs may share it."""

    groups: tuple[Draft, ...]  # from the outermost, and without their nodes
    timingplans: list[str]  # its own, else those of the nearest group that has any


def convert(path: str, encoding: str | None) -> Conversion:
    root = read_xml(path, encoding)
    if not any(_tag(each) == "timingplan" and _value(each) for each in root.iter(etree.Element)):
        refuse(
            path, line_of(root), "nothing here has a <timingplan>, so this is no timer; `wloadctl load` takes a plan"
        )
    conversion, names = Conversion(), Names()
    jobs = list(_timed(root, _Place((), []), os.path.dirname(path), conversion))
    require_few_jobs(path, len(jobs))
    for job, place in jobs:
        if _tag(job) in ("begin", "end") and not _field(job, "timingplan"):
            conversion.notes.append(Note(line_of(job), f"<{_tag(job)}> does nothing in a timer, and is left out"))
            continue
        name = names.claim(plan_name(f"{PurePath(path).stem}.{_field(job, 'name') or _tag(job)}"))
        conversion.plans.append(_plan(job, place, name, path, conversion))
    return conversion


def _tag(element: Element) -> str:
    return tag_of(element).lower()


def _value(element: Element) -> str:
    return str(element.xpath("string()")).strip()


def _field(node: Element, tag: str) -> str:
    return next((_value(child) for child in node.iterchildren(etree.Element) if _tag(child) == tag), "")


def _is_node(element: Element) -> bool:
    """Tells a node from an attribute. A tag that is not known is a job type if it holds elements."""
    tag = _tag(element)
    return tag in TAGS or (tag not in _NOT_NODES and next(element.iterchildren(etree.Element), None) is not None)


def _timed(node: Element, above: _Place, folder: str, conversion: Conversion) -> Iterator[tuple[Element, _Place]]:
    """Yields each node that becomes a plan, with what it inherits."""
    written = (_value(each) for each in node.iterchildren(etree.Element) if _tag(each) == "timingplan")
    timingplans = list(filter(None, written)) or above.timingplans
    children = list(filter(_is_node, node.iterchildren(etree.Element)))
    has_timed_nodes = any(_field(each, "timingplan") for child in children for each in child.iter(etree.Element))
    if _tag(node) in _CONTAINERS and has_timed_nodes:
        inside = _Place((*above.groups, _draft(node, folder, conversion, with_nodes=False)), timingplans)
        for child in children:
            yield from _timed(child, inside, folder, conversion)
    else:
        yield node, _Place(above.groups, timingplans)


def _plan(job: Element, place: _Place, name: str, path: str, conversion: Conversion) -> Draft:
    line, folder = line_of(job), os.path.dirname(path)
    plan = _draft(job, folder, conversion, with_nodes=True)
    for outer in reversed(deepcopy(place.groups)):
        outer.children.append(plan)
        plan = outer
    if plan.tag != "plan":
        plan = Draft("plan", children=[plan])
    plan.fields = {"name": name} | {tag: value for tag, value in plan.fields.items() if tag != "name"}
    _schedule(plan, place.timingplans, line)
    _keep_folder(plan, folder)
    try:
        _declare_needs(read_back(plan, conversion.job_types, path), plan, line, conversion)
    except Refusal as problem:
        reasons = [each.removeprefix(f"{path}:").partition(": ")[2] for each in str(problem).splitlines()]
        stand_in = Draft("sh", {"name": node_name(_field(job, "name"))}, comments=[as_xml(plan).rstrip()])
        stand_in.fail_when_run(line, "; ".join(reasons) or str(problem))
        settings = {tag: value for tag, value in plan.fields.items() if tag in ("name", "schedule")}
        return Draft("plan", settings, [stand_in], notes=plan.notes)
    return plan


def _draft(node: Element, folder: str, conversion: Conversion, with_nodes: bool) -> Draft:
    """Copies a node with its comments, less its `timingplan`."""
    draft = Draft(_tag(node))
    if _is_node(node) and draft.tag not in (*TAGS, "plan"):
        _stand_in_job_type(draft.tag, line_of(node), conversion)
    draft.comments = _comments(node)
    written = [f"{key}={value}" for key, value in node.items() if not key.startswith("{")]
    stray = [text.strip() for text in (node.text, *(child.tail for child in node)) if text and text.strip()]
    for each in written + stray:
        draft.note(line_of(node), f"{each} is left out, because a plan has neither XML attributes nor loose text")
    for child in node.iterchildren(etree.Element):
        tag, value = _tag(child), _value(child)
        if tag == "var" or _is_node(child):
            if with_nodes or tag == "var":
                draft.children.append(_draft(child, folder, conversion, with_nodes=True))
        elif tag == "env" or tag in draft.fields:
            draft.children += [Draft(tag, text=value)] if value else []
        elif value and tag != "timingplan":
            is_included = draft.tag == "include" and tag == "progname"
            draft.fields[tag] = os.path.join(folder, value) if is_included else value
    return draft


def _comments(node: Element) -> list[str]:
    """Returns the comments directly above a node, and those among its own attributes."""
    above = list(takewhile(lambda each: not isinstance(each.tag, str), node.itersiblings(preceding=True)))
    inside = []
    for comment in node.iterchildren(etree.Comment):
        following = next(comment.itersiblings(etree.Element), None)
        if following is None or not (_is_node(following) or _tag(following) == "var"):
            inside.append(comment)
    return [(each.text or "").strip() for each in (*reversed(above), *inside)]


def _stand_in_job_type(tag: str, line: int, conversion: Conversion) -> None:
    """Declares a job type whose jobs fail. Its message is in `failedv`, since a job may take exit 1 for a success."""
    command = failing_command(f"the job type {tag} {_NO_COMMAND}") + "; : {progname} {para} {exppara}"
    values = {"command": command, "failedv": f"[{_NO_COMMAND}]"}
    try:
        site_job_type(tag, values)
    except Refusal:
        return  # the plan is then refused for its unknown tag
    note = Note(line, f"the job type {tag} is not in the file, so its jobs fail until you give it a command")
    conversion.tables.setdefault(("jobtype", tag), Table({**values}, note))


def _schedule(plan: Draft, timingplans: list[str], line: int) -> None:
    if not timingplans:
        plan.note(line, "the job has no timingplan, so this plan has no schedule")
    for text in timingplans:
        try:
            parse_schedule(text)
        except Refusal as problem:
            plan.note(line, f"the timingplan {text} is left out: {problem}")
            continue
        if "schedule" in plan.fields:
            plan.children.insert(0, Draft("schedule", text=text))
        else:
            plan.fields["schedule"] = text


def _keep_folder(plan: Draft, folder: str) -> None:
    """Has jobs on the daemon's host run in the timer's folder, although the plan lies in another."""
    nodes = list(plan.walk())
    if any(each.fields.get("agentid", "local") != "local" or "hostuser" in each.fields for each in nodes):
        return
    for each in nodes:
        if (workdir := each.fields.get("workdir")) and not workdir.startswith(("/", "~", "$")):
            each.fields["workdir"] = os.path.join(folder_path(folder), workdir)
    top = plan.children[-1]
    if top.tag not in TAGS or TAGS[top.tag].kind in attr.WORKDIR.on:
        top.fields.setdefault("workdir", folder_path(folder))


def _declare_needs(read: Plan, plan: Draft, line: int, conversion: Conversion) -> None:
    for node in read.placements:
        if (agent := node.constant(attr.AGENTID)) and agent != "local":
            conversion.leave_agent_open(agent, line)
        if (queue := node.constant(attr.QUEUE)) and queue != "default":
            conversion.stand_in_queue(queue, node.constant(attr.VIRRESOURCE) or 1, line)
    for variable in read.open_variables:
        plan.note(line, f"the variable {variable} is not in the file; give it a value with `wloadctl var set`")
