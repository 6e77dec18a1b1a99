"""Notes on what is allowed, and is probably a slip."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from wloadctl.engine import Site
from wloadctl.errors import Refusal, suggest
from wloadctl.plan import attributes as attr
from wloadctl.plan import values
from wloadctl.plan.host_paths import CODE
from wloadctl.plan.node import Node
from wloadctl.plan.plan import BUILT_IN, Plan
from wloadctl.plan.slips import slips

_SHELL_VARIABLE = re.compile(r"\$\{?(\w+)")
_SUM = re.compile(r"(?<!\$)\$\((?:\$\((\w+)\)|(\w+)) *[-+] *[0-9]+\)")  # $(day-1) or $($(day)-1)


def notes(site: Site, plan: Plan, loaded_as: str, stored: Mapping[str, str]) -> Iterator[str]:
    """What is valid, and would still stop a run here, or is probably not meant."""
    for name, place in plan.open_variables.items():
        if name not in site.variables and name not in stored and not (name == "file" and plan.options.onfile):
            fix = f"; a run needs --var {name}=VALUE or `wloadctl var set`, unless you mean the shell's $$({name})"
            fix += ", or the plan lacks its <code>" if name == CODE else ""
            yield f"{place}: nothing gives {name} a value yet{suggest(name.lower(), BUILT_IN) or fix}"
    for name, node in plan.shaping_variables.items():
        if name in plan.changed_variables:
            yield f"{node.place}: {node.name} takes its shape from {name} when the run starts, before any modivarv runs"
    for name, unseen in plan.unseen_changes.items():
        if unseen.seems_meant_for_it:
            yield f"{unseen.reader.place}: {unseen.told(name)}"
    if "item" in plan.variables and "item" not in {*site.variables, *stored, *_set_by(plan)}:
        yield from (
            f"{node.place}: $(item) is empty here, since {node.name} is in no copy; move this to the node that fans out"
            for node in islice(filter(_reads_item_outside_copies, plan.written), 1)
        )
    if caller := plan.called_plans.get(plan.name):
        node = caller
        yield f"{node.place}: plan {plan.name} would call itself; remove this <flow>, or name another plan"
    if plan.options.calendar and (place := plan.functions.get("ismonthend", "")):
        yield f"{place}: a month may end on a day off, when this plan does not run; did you mean islastworkday?"
    for name, place in _left_to_the_shell(plan).items():
        yield f"{place}: ${name} is the shell's variable, which nothing here sets; for the plan's, write $({name})"
    for written, place in _sums(plan).items():
        yield f"{place}: {written} is not worked out; for a date, write $(addday($(rundate), 'yyyymmdd', -1))"
    yield from slips(plan)
    checks: list[tuple[str, Callable[[], object]]] = []
    checks += [(place, partial(site.calendars.check, name)) for name, place in plan.all_calendars.items()]
    checks += [(f"{plan.source.path}:1", partial(site.check_channel, name)) for name in plan.options.notify or ()]
    checks += [(f"{plan.source.path}:1", partial(site.hosts, plan.options.agentid))]
    checks += [(place, partial(site.check_secret, name, loaded_as)) for name, place in plan.secrets.items()]
    for node in plan.placements:
        fixed: dict[str, Any] = {name: each.parsed.value for name, each in node.effective().items()}  # None: a variable
        if fixed.get("agentid"):
            checks.append((node.place, partial(site.hosts, fixed["agentid"])))
        if fixed.get("agentid") and fixed.get("image") not in (None, values.NO_IMAGE):
            checks += [(node.place, partial(site.runtime, each.name)) for each in site.agents.get(fixed["agentid"], ())]
        if fixed.get("queue"):
            checks.append((node.place, partial(site.queue, fixed["queue"], fixed["virresource"] or 0)))
    first_places: dict[str, str] = {}
    for place, look_up in checks:
        try:
            look_up()
        except Refusal as problem:
            first_places.setdefault(str(problem), place)
    yield from (f"{place}: {problem}" for problem, place in first_places.items())


def _left_to_the_shell(plan: Plan) -> dict[str, str]:
    """The plan's variables that a command reads as `$name` or `${name}`, and the first place that does."""
    ours = _own_variables(plan)
    found: dict[str, str] = {}
    for node in plan.written:
        line = _line(node) if node.is_job else ""
        for name in sorted(ours.intersection(_SHELL_VARIABLE.findall(line)) - found.keys()):
            env = node.constant(attr.ENV)
            may_set_it = re.search(rf"(?<![\w${{(/-]){name}\b", line)  # as in `for item in` or `job=`
            if not may_set_it and not (env and name in env):
                found[name] = node.place
    return found


def _sums(plan: Plan) -> dict[str, str]:
    """What looks like arithmetic on one of the plan's variables, and the first place that has it."""
    ours = _own_variables(plan)
    found: dict[str, str] = {}
    for node in plan.written:
        for match in _SUM.finditer(_line(node)):
            if (match[1] or match[2]) in ours:
                found.setdefault(match[0], node.place)
    return found


def _own_variables(plan: Plan) -> set[str]:
    return {*plan.built_in_variables, *_set_by(plan)}


def _set_by(plan: Plan) -> set[str]:
    return {*plan.options.variables, *plan.changed_variables}


def _reads_item_outside_copies(node: Node) -> bool:
    """Of a fan-out, only what decides its shape is judged. The rest is its copies'."""
    if node.parameter("item") or any(each.is_copy for each in node.lineage()):
        return False
    own = (uses for attribute, uses in node.uses() if not attribute.inherited)
    shaping = (each.parsed.uses for each in node.own.values() if each.attribute.form is attr.Form.SHAPE)
    return any("item" in uses.variables for uses in (shaping if node.fans_out else own))


def _line(node: Node) -> str:
    return " ".join(node.text(each) for each in (attr.PROGNAME, attr.PARA) if node.has(each))


def given_notes(plan: Plan, given: Iterable[str]) -> Iterator[str]:
    """On the variables that one run is given."""
    for name in given:
        if name == "rundate":
            yield "--var rundate changes $(rundate) alone; to run for another date, use --date"
        elif name not in plan.variables and name not in plan.changed_variables:
            yield f"nothing in this plan reads the variable {name}{suggest(name, plan.variables)}"
