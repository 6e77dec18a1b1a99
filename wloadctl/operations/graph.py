"""What depends on what between plans, as far as their texts tell."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from wloadctl.contract.graph import GraphJson, PlanLinkJson, ReadGraph
from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine import Site
from wloadctl.errors import Refusal, suggest
from wloadctl.expr import OutsideScope
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import Kind
from wloadctl.times import rundate_of

_SAMPLE_DATES = [date(2028, 1, 28) + timedelta(count) for count in range(7)]  # each weekday, and a month's two ends


class PlanLink(NamedTuple):
    producer: str
    consumer: str
    kind: str
    via: str | None
    is_to_earlier_dates: bool
    node: Node  # of the consumer


class Graph:
    def __init__(self, site: Site, plans: Mapping[str, Plan], if_absent: str = "is not loaded; load it") -> None:
        self._site, self.plans, self._if_absent = site, plans, if_absent
        self.links: list[PlanLink] = []
        self.computed: list[tuple[str, Node]] = []  # nodes whose other end only a run will know, with their plans
        senders = defaultdict(list)
        for name, plan in plans.items():
            for event in plan.events_sent:
                senders[event].append(name)
        for name, plan in plans.items():
            self.links += self._links_to(site, name, plan, senders)
        self._from: defaultdict[str, list[PlanLink]] = defaultdict(list)
        self._to: defaultdict[str, list[PlanLink]] = defaultdict(list)
        for link in self.links:
            self._from[link.producer].append(link)
            self._to[link.consumer].append(link)

    def _links_to(self, site: Site, name: str, plan: Plan, senders: Mapping[str, list[str]]) -> Iterator[PlanLink]:
        for node in (*plan.of_kind(Kind.WAITFOR), *plan.of_kind(Kind.FLOW), *plan.of_kind(Kind.RECVEVENT)):
            if not (target := _value(site, plan, node, attr.PROGNAME, None)):
                self.computed.append((name, node))
            elif node.kind is Kind.WAITFOR:
                producer, _, via = target.partition("/")
                ends = ((_value(site, plan, node, attr.TO, day), rundate_of(day)) for day in _SAMPLE_DATES)
                is_earlier = all(last is not None and last < own for last, own in ends)
                yield PlanLink(producer, name, "waitfor", via or None, is_earlier, node)
            elif node.kind is Kind.FLOW:
                yield PlanLink(target, name, "flow", None, False, node)
            else:
                others = (sender for sender in senders.get(target, ()) if sender != name)
                yield from (PlanLink(sender, name, "event", target, False, node) for sender in others)

    def events_of(self, name: str) -> set[str]:
        """The events that a plan sends or waits for, as far as its text tells."""
        plan = self.plans[name]
        awaited = (_value(self._site, plan, node, attr.PROGNAME, None) for node in plan.of_kind(Kind.RECVEVENT))
        return plan.events_sent | set(filter(None, awaited))

    def consumers_of(self, name: str) -> list[PlanLink]:
        return [link for link in self._from[name] if link.consumer != name]

    def around(self, name: str) -> list[PlanLink]:
        """The links on which the plan depends, and those that depend on it, directly or not."""
        found = self._reached([name], forward=True) | self._reached([name], forward=False)
        return [link for link in self.links if link in found]

    def producers_of(self, names: Iterable[str]) -> set[str]:
        """The plans on which these depend, directly or not."""
        links = self._reached(names, forward=False)
        return {link.producer for link in links} | {link.consumer for link in links if link.kind == "flow"}

    def _reached(self, names: Iterable[str], *, forward: bool) -> set[PlanLink]:
        """Follows the links. A child's run is also its parent's work, so what waits for that depends on the parent."""
        found: set[PlanLink] = set()
        todo = [(name, False) for name in names]
        seen = set(todo)
        for name, is_child in todo:
            if forward:  # from a child, not on to its other parents, which call runs of their own
                steps = [(it, it.consumer, False) for it in self._from[name] if not (is_child and it.kind == "flow")]
                steps += [(it, it.producer, True) for it in self._to[name] if it.kind == "flow"]
            else:
                steps = [(it, it.producer, it.kind == "flow") for it in self._to[name]]
                steps += [(it, it.consumer, False) for it in self._from[name] if it.kind == "flow" and not is_child]
            found.update(link for link, _, _ in steps)
            unseen = {step[1:] for step in steps} - seen
            seen |= unseen
            todo += unseen
        return found

    def in_order(self) -> list[str]:
        """The plans, each after those that it needs and as soon after as can be. A cycle is broken somewhere."""
        needs = {name: {it.producer for it in self._same_date(name)} & self.plans.keys() for name in self.plans}
        placed: dict[str, None] = {}
        for start in sorted(self.plans, key=lambda name: (bool(needs[name]), name)):
            while start not in placed:
                todo = [_furthest_need(start, needs)]
                while todo:
                    placed[name := todo.pop()] = None
                    for consumer in sorted({link.consumer for link in self._from[name]}, reverse=True):
                        if name in needs[consumer]:
                            needs[consumer].remove(name)
                            todo += [consumer] * (not needs[consumer] and consumer not in placed)
        return list(placed)

    def problems(self, names: Iterable[str]) -> Iterator[str]:
        """Says what will keep the runs of these plans from starting or ending."""
        told: set[frozenset[str]] = set()
        for name in names:
            yield from self.broken_needs(name)
            cycle = self._cycle_through(name)
            if cycle and frozenset(cycle) not in told:
                told.add(frozenset(cycle))
                yield (
                    f"these plans need each other for the same date, so their runs may never end: "
                    f"{' needs '.join(cycle)}; have one <waitfor> look at earlier dates, or remove it"
                )

    def broken_needs(self, name: str, is_whole: bool = True) -> Iterator[str]:
        """Says which nodes the plan waits for in vain, and if the graph `is_whole`, which plans."""
        return filter(
            None, (self._why_broken(link) for link in self._to[name] if is_whole or link.producer in self.plans)
        )

    def broken_by(self, name: str, besides: Container[str]) -> Iterator[str]:
        """Says which other plans wait for a node that this one lacks, or give it a parameter that it never reads."""
        return filter(None, (self._why_broken(link) for link in self._from[name] if link.consumer not in besides))

    def _why_broken(self, link: PlanLink) -> str | None:
        text = self._fault_of(link)
        return text and of_plan(link.consumer, text, f"plan {link.consumer} would need {link.producer} in vain")

    def _fault_of(self, link: PlanLink) -> str | None:
        what = f"{link.node.place}: the {link.kind} {link.node.name} of {link.consumer}"
        if link.producer not in self.plans:
            verb = "calls" if link.kind == "flow" else "waits for"
            return f"{what} {verb} {link.producer}, which {self._if_absent}"
        if link.kind == "waitfor" and link.via and link.via not in (names := self.plans[link.producer].tree.by_name):
            hint = of_plan(link.producer, suggest(link.via, names) or "; correct the name", "; correct the name")
            return joined([f"{what} waits for {link.producer}/{link.via}, and {link.producer} has no such node", hint])
        given = link.node.constant(attr.PARA) if link.kind == "flow" else None
        unread = self.plans[link.producer].unread_among(link.producer, given or ())
        if not unread:
            return None
        return joined([f"{what} would be refused: ", of_plan(link.producer, unread, unread.partition(";")[0])])

    @cached_property
    def _without_dead_ends(self) -> set[str]:
        """The plans that are left when those which need no other for the same date are taken away, again and again."""
        needs = {name: {link.producer for link in self._same_date(name)} & self.plans.keys() for name in self.plans}
        todo = [name for name, producers in needs.items() if not producers]
        for name in todo:
            for consumer in {link.consumer for link in self._from[name] if name in needs[link.consumer]}:
                needs[consumer].remove(name)
                if not needs[consumer]:
                    todo.append(consumer)
        return needs.keys() - todo

    def _same_date(self, name: str) -> list[PlanLink]:
        return [link for link in self._to[name] if not link.is_to_earlier_dates]

    def _cycle_through(self, start: str) -> list[str] | None:
        """A way from a plan back to itself with a waitfor on it. Plans may well hand events to and fro."""
        candidates = self._without_dead_ends
        if start not in candidates:
            return None
        paths, seen = [([start], False)], set()
        for path, has_waitfor in paths:
            for link in self._same_date(path[-1]):
                step = link.producer, has_waitfor or link.kind == "waitfor"
                if step == (start, True):
                    return [*path, start]
                if step not in seen and link.producer in candidates:
                    seen.add(step)
                    paths.append(([*path, link.producer], step[1]))
        return None


def _furthest_need(name: str, needs: Mapping[str, set[str]]) -> str:
    """Goes from need to need, up to a plan that has none or until it comes round."""
    seen = set()
    while needs[name] and name not in seen:
        seen.add(name)
        name = min(needs[name])
    return name


def _value(site: Site, plan: Plan, node: Node, attribute: attr.Attribute[str | None], day: date | None) -> str | None:
    """What an attribute comes to with the variables' defaults, on that run date if any. None if that is not enough."""
    if not (setting := node.setting(attribute)):
        return None
    variables = {**({"rundate": rundate_of(day)} if day else {}), **site.variables, **plan.options.variables}
    moment = datetime.combine(day or _SAMPLE_DATES[0], datetime.min.time(), site.zone)
    for instance in reversed(list(node.instances())):
        for name, template in (instance.constant(attr.PARA) or {}).items():
            with suppress(Refusal):
                variables[name] = template.render(OutsideScope(variables, moment, site.calendars.is_working_day))
    with suppress(Refusal):
        chosen = setting.choose(OutsideScope(variables, moment, site.calendars.is_working_day))
        return chosen.value if chosen else None
    return None


def graph_of(context: AppContext) -> Graph:
    return Graph(context.site, context.all_parsed_plans())


def _link_json(link: PlanLink) -> PlanLinkJson:
    return {
        "from": link.producer,
        "to": link.consumer,
        "kind": link.kind,
        "via": link.via,
        "earlier_dates": link.is_to_earlier_dates,
    }


@answers(ReadGraph)
def read_graph(context: AppContext, request: ReadGraph) -> GraphJson:
    graph = graph_of(context)
    names, links = list(graph.plans), graph.links
    if request.plan is not None:
        links = graph.around(context.entry(request.plan).name)
        wanted = {request.plan, *(name for link in links for name in link[:2])}
        names = [name for name in names if name in wanted]
    names = list(filter(context.sees, names))
    links = [link for link in links if context.sees(link.consumer)]
    undrawn = [
        f"{node.place}: only a run of {name} will know what {node.name} needs, so it is left out"
        for name, node in graph.computed
        if name in names
    ]
    distinct = {link[:-1]: _link_json(link) for link in links}
    return {"plans": names, "links": list(distinct.values()), "notes": [*graph.problems(names), *undrawn]}
