"""Reading what a request says is to happen in a rehearsal, and refusing what names nothing in it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from wloadctl import times
from wloadctl.contract.fields import DATE_OR_TIME
from wloadctl.contract.simulations import Scripted
from wloadctl.contract.states import ApprovalDecision
from wloadctl.engine import Delivery, Engine, Moment, Ruling, Run, Scenario, Script, Selector, Site
from wloadctl.errors import InvalidRequest, NotFound, Refusal, suggest
from wloadctl.operations.context import AppContext
from wloadctl.plan import attributes as attr
from wloadctl.plan import values
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import TAGS, Kind
from wloadctl.plan.tree import Tree
from wloadctl.wording import quoted

_Value = TypeVar("_Value")

_DATED = re.compile(rf"(?P<name>.+)@(?P<when>{DATE_OR_TIME})", re.DOTALL)
_NODE = r"[^=\[]+(?:\[.*?\][^=\[]{0,300})?"  # the labels of a copy may hold any character, and a date may follow
_PAIR = re.compile(rf"(?P<key>{_NODE})(?:=(?P<value>.*))?", re.DOTALL)
_OUTPUT = re.compile(rf"(?P<node>{_NODE})\.(?P<name>[\w-]+)(?:=(?P<value>.*))?", re.DOTALL)
_DEEPEST = 100
_AT_ONCE = values.TimeLimit(0.0)


class _Grown(NamedTuple):
    """A plan by its name, with its tree as a run has grown it."""

    name: str
    plan: Plan
    tree: Tree


def site_for(site: Site, request: Scripted[Any]) -> Site:
    queues = dict(site.queues)
    for name, slots in request.slots.items():
        queues[name] = replace(site.queue(name), slots=values.whole_number(1)(slots))
    return replace(site, queues=queues)


def scenario_for(request: Scripted[Any]) -> Scenario:
    scaled = {job: text[:-1] for job, text in request.durations.items() if len(text) > 1 and text.endswith("x")}
    prints: dict[str, list[str]] = {}
    for job, text in _pairs(request.prints, "prints", "JOB=TEXT"):
        prints.setdefault(job, []).append(text)
    outputs: dict[str, dict[str, list[str]]] = {}
    for text in request.outputs:
        if not (match := _OUTPUT.fullmatch(text)):
            raise InvalidRequest(f"{quoted(text)} is no output; write NODE.NAME=VALUE", "outputs")
        listed = outputs.setdefault(match["node"], {}).setdefault(match["name"], [])
        listed += [] if match["value"] is None else [match["value"]]
    approved, rejected = (dict(_moments(getattr(request, field), field)) for field in ("approve", "reject"))
    if both := approved.keys() & rejected.keys():
        raise InvalidRequest(f"{min(both)} is both approved and rejected; keep one", "reject")
    rulings = {node: Ruling(ApprovalDecision.APPROVED, at) for node, at in approved.items()}
    rulings |= {node: Ruling(ApprovalDecision.REJECTED, at) for node, at in rejected.items()}
    return Scenario(
        durations=_script({job: values.duration(text) for job, text in request.durations.items() if job not in scaled}),
        factors=_script({job: values.duration(text) for job, text in scaled.items()}),
        failing=_script(dict.fromkeys(request.failing, True)),
        exits=_script(request.exits),
        prints=_script(prints),
        outputs=_script(outputs),
        releases=_script(dict(_moments(request.release, "release"))),
        decisions=_script(rulings),
        events=Script({_dated(name): at for name, at in _moments(request.events, "events")}),
        files=list(map(_delivery, request.files)),
        mend_after=None if request.mend_after is None else values.duration(request.mend_after),
    )


def _pairs(texts: Iterable[str], field: str, form: str, default: str | None = None) -> Iterator[tuple[str, str]]:
    for text in texts:
        match = _PAIR.fullmatch(text)
        if not match or (value := default if match["value"] is None else match["value"]) is None:
            raise InvalidRequest(f"{quoted(text)} has no = after a name; write {form}", field)
        yield match["key"], value


def _moments(texts: Iterable[str], field: str) -> Iterator[tuple[str, Moment]]:
    return ((name, _moment(text) if text else _AT_ONCE) for name, text in _pairs(texts, field, "NAME=TIME", ""))


def _moment(text: str) -> Moment:
    return times.parse_datetime(text) if "-" in text or "T" in text else values.time_limit(text)


def _delivery(text: str) -> Delivery:
    path, _, moment = text.rpartition("=")
    if not path:
        raise InvalidRequest(f"{quoted(text)} does not say when the file comes; write PATH=TIME", "files")
    if path.count("/") > _DEEPEST:
        raise InvalidRequest(f"{quoted(path)} is more than {_DEEPEST} folders deep; give a shorter path", "files")
    return Delivery(path, _moment(moment))


def _dated(text: str) -> Selector:
    if not (match := _DATED.fullmatch(text)):
        return Selector(text)
    read = times.parse_datetime if times.has_time(match["when"]) else times.parse_rundate
    return Selector(match["name"], when=read(match["when"]))


def _script(by_node: Mapping[str, _Value]) -> Script[_Value]:
    """Reads keys of the form PLAN/NODE@DATE, in which the plan and the date may be left out."""
    found = {}
    for text, value in by_node.items():
        plan, _, node = text.rpartition("/")
        found[_dated(node)._replace(plan=plan or None)] = value
    return Script(found)


def refuse_unused(context: AppContext, scenario: Scenario, runs: Sequence[Run], engine: Engine) -> None:
    """Refuses a name that is no fit node of these runs, nor of a plan that their flows would call."""
    for_any_work = scenario.durations, scenario.factors, scenario.failing, scenario.outputs
    demands: list[tuple[Sequence[Script[Any]], Callable[[Node], bool], str]] = [
        (for_any_work, _is_job_or_watch, "--fail, --duration and --output take a job, or a node that waits"),
        ((scenario.exits, scenario.prints), _is_job, "--exit and --print take a job"),
        ((scenario.releases,), _can_be_released, "--release takes a node with `autorun` or `notbefore`"),
        ((scenario.decisions,), _is_guard, "--approve and --reject take a node with `approvers`"),
    ]
    for scripts, is_fit, advice in demands:
        for selector in (each for script in scripts for each in script.selectors):
            trees = partial(_trees_for, context, selector, runs, engine)
            nodes = _nodes_for(selector, trees())
            if not (first := next(nodes, None)):
                raise _not_found(selector, list(trees()))
            if not is_fit(first) and not any(map(is_fit, nodes)):
                raise Refusal(f"{selector.name} is a <{first.tag}>, at {first.place}; {advice}")


def _trees_for(context: AppContext, selector: Selector, runs: Sequence[Run], engine: Engine) -> Iterator[_Grown]:
    """Yields the tree of each run of the selector's period, and of each plan that those may call, if it is seen."""
    followed = set()
    for run in runs:
        name = run.record.plan
        if context.sees(name) and selector.is_for_period_of(context.site, run):
            yield _Grown(name, run.plan, run.tree)
            if name not in followed:
                followed.add(name)
                called = engine.called_plans(name).items()
                yield from (
                    _Grown(each, plan, plan.tree) for each, plan in called if each != name and context.sees(each)
                )


def _nodes_for(selector: Selector, trees: Iterable[_Grown]) -> Iterator[Node]:
    for name, plan, tree in trees:
        if selector.plan in (None, name):
            if node := tree.by_name.get(selector.name):
                yield node
            written = selector.name.partition("[")[0] if tree.may_grow(selector.name) else selector.name
            yield from (each for each in plan.written if each.name == written)


def _not_found(selector: Selector, trees: Sequence[_Grown]) -> NotFound:
    if meant := {each.tree for each in trees if selector.plan in (None, each.name)}:
        hint = (
            suggest(selector.name, {name for tree in meant for name in tree.by_name}) or "; `wloadctl show` lists them"
        )
        return NotFound(f"{selector.plan or 'the rehearsal'} has no node {selector.name!r}{hint}")
    when = selector.when if isinstance(selector.when, str | None) else selector.when.isoformat()
    what = "".join([f" of {selector.plan}" * bool(selector.plan), f" for {when}" * bool(when)])
    hint = suggest(selector.plan, {each.name for each in trees}) if selector.plan else ""
    return NotFound(f"the rehearsal has no run{what}{hint or '; check the name, and the run date'}")


def _is_job(node: Node) -> bool:
    return node.tag not in TAGS or TAGS[node.tag].kind is Kind.JOB


def _is_job_or_watch(node: Node) -> bool:
    return node.is_watch or _is_job(node)


def _can_be_released(node: Node) -> bool:
    return node.has(attr.AUTORUN) or node.has(attr.NOTBEFORE)


def _is_guard(node: Node) -> bool:
    return node.has(attr.APPROVERS)
