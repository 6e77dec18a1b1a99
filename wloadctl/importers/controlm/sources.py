"""Finds who adds each condition that a node awaits, and puts the nodes in an order in which they can run.

A condition is a name and a date in a pool that the whole server shares. Here it becomes a link from each node that adds
it. A link that would close a cycle is left out, since nothing in a cycle of plans could start.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from wloadctl.importers.controlm.day_lists import RUNDATE, add_days
from wloadctl.importers.controlm.days import PREVIOUS_DUE_DATE, neighbour
from wloadctl.importers.controlm.node import Condition, Node, Outcome

_STEPS = {"PREV": -1, "NEXT": 1}


class Source(NamedTuple):
    producer: Node
    outcome: Outcome
    date: str  # an expression for the producer's run date, or "" if it is the consumer's


Sources = dict[Node, list[list[Source]]]  # for each condition that a node awaits


def find_sources(nodes: list[Node]) -> Sources:
    adders: dict[str, list[tuple[Node, Condition, Outcome]]] = defaultdict(list)
    for node in nodes:
        for condition, outcome in node.adds:
            adders[condition.name].append((node, condition, outcome))
    return {
        node: [
            list(
                dict.fromkeys(
                    Source(producer, outcome, _date(node, awaited, producer, added))
                    for producer, added, outcome in adders[awaited.name]
                )
            )
            for awaited in node.awaits
        ]
        for node in nodes
    }


def offset(date: str) -> int | None:
    """Returns the days between a job's own date and that of its condition, if that is a number."""
    return 0 if date == "ODAT" else int(date) if re.fullmatch(r"[+-][0-9]{1,3}", date) else None


def _date(consumer: Node, awaited: Condition, producer: Node, added: Condition) -> str:
    wanted, given = offset(awaited.date), offset(added.date)
    if wanted is not None and given is not None:
        return add_days(RUNDATE, wanted - given) if wanted != given else ""
    if given == 0 and awaited.date in _STEPS:
        step = _STEPS[awaited.date]
        date = neighbour(consumer, step)
    elif wanted == 0 and added.date in _STEPS:
        step = -_STEPS[added.date]
        date = neighbour(producer, step)
        date = None if date == PREVIOUS_DUE_DATE and producer.folder is not consumer.folder else date
    else:
        dates = f"is awaited for {awaited.date} and added for {added.date}"
        consumer.note(f"{awaited.name} {dates}; here it must come from the same run date", awaited.line)
        return ""
    if date:
        return date
    guess = "the date on which this plan was last due" if step < 0 else "the next day"
    consumer.note(f"the day rule does not tell the date of {awaited.name}, so {guess} stands for it", awaited.line)
    return PREVIOUS_DUE_DATE if step < 0 else add_days(RUNDATE, 1)


class _Moment(NamedTuple):
    node: Node
    is_end: bool


class _Link(NamedTuple):
    """What a moment waits for. If a condition is the cause, it has that condition's index and source."""

    earlier: _Moment
    awaited: tuple[int, Source] | None = None


def _links(moment: _Moment, sources: Sources) -> Iterator[_Link]:
    node = moment.node
    if moment.is_end:
        yield _Link(_Moment(node, False))
        yield from (_Link(_Moment(child, True)) for child in node.children)
        return
    if node.parent:
        yield _Link(_Moment(node.parent, False))
    for index, found in enumerate(sources[node]):
        for source in [each for each in found if not each.date]:
            # A node of a cyclic folder has ended, for those outside, only when that folder has.
            apart = [each for each in source.producer.lineage() if each not in node.lineage()]
            loop = next((each for each in reversed(apart) if "cyclecount" in each.draft.fields), source.producer)
            yield _Link(_Moment(loop, True), (index, source))


def break_cycles(nodes: list[Node], sources: Sources) -> list[Node]:
    """Takes out sources that close a cycle. Returns the nodes, each after its folder and after its sources."""
    done: dict[_Moment, None] = {}
    for first in (_Moment(node, True) for node in nodes):
        path = {} if first in done else {first: _links(first, sources)}
        followed: dict[_Moment, _Link] = {}
        while path:
            moment = next(reversed(path))
            if not (link := next(path[moment], None)):
                done[path.popitem()[0]] = None
                continue
            followed[moment] = link
            if link.earlier in path:
                moments = list(path)
                cut = _cut([(each, followed[each]) for each in moments[moments.index(link.earlier) :]], sources)
                while next(reversed(path)) != cut:
                    path.popitem()
            elif link.earlier not in done:
                path[link.earlier] = _links(link.earlier, sources)
    return [moment.node for moment in done if not moment.is_end]


def _cut(cycle: list[tuple[_Moment, _Link]], sources: Sources) -> _Moment:
    """Takes out one link of a cycle, if it can one that has an alternative. Returns the moment that had the link."""

    def has_alternative(node: Node, index: int) -> bool:
        return len(sources[node][index]) > 1 or not node.requires(index)

    links = [(moment, *link.awaited) for moment, link in cycle if link.awaited]
    moment, index, source = next((each for each in links if has_alternative(each[0].node, each[1])), links[0])
    node, condition = moment.node, moment.node.awaits[index]
    sources[node][index].remove(source)
    node.note(
        f"it does not wait for {condition.name} from {source.producer.name}, which cannot end first", condition.line
    )
    return moment
