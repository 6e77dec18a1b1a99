"""Turns conditions into the order of plans.

    the condition comes from                          it becomes
    the same folder and date                          lean
    one job of another folder, or of another date     waitfor
    several folders, a branch of another, or nobody   an event

A skipped node counts as passed, and a plain `lean` cannot tell it from one that ran. So where a node must stay still
unless something happens, such as a failure, it has `runif` and a `condition` that tests its sources. It is then
conditional, and so is everything that follows it.
"""

from collections import defaultdict
from typing import NamedTuple

from wloadctl.importers.controlm.clock import Clock
from wloadctl.importers.controlm.days import covers, run_dates
from wloadctl.importers.controlm.export import number
from wloadctl.importers.controlm.gates import gate, own_days
from wloadctl.importers.controlm.logic import ALWAYS, NEVER, Junction, Test, any_of, opposite, parts_of, substituted
from wloadctl.importers.controlm.node import Condition, Node, Outcome, Result, has_ended, state_in
from wloadctl.importers.controlm.sources import Source, break_cycles, find_sources, offset
from wloadctl.importers.draft import Draft
from wloadctl.importers.text import Untranslatable, node_name

_FOR_EVER = 99  # as MAXWAIT


class _Wait(NamedTuple):
    """A wait for something outside the run."""

    tag: str
    target: str
    date: str
    condition: Condition
    is_certain: bool  # whether it comes in every night that goes well


_Need = Source | _Wait


def link(nodes: list[Node], clock: Clock) -> None:
    sources = find_sources(nodes)
    linker = _Linker(clock)
    for node in break_cycles(nodes, sources):
        try:
            linker.link(node, sources[node])
        except Untranslatable as problem:
            node.problems.append(str(problem))
    waiters: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        for condition in node.awaits:
            waiters[condition.name].append(node)
    for node in nodes:
        for condition, outcome in node.adds:
            if condition.name in waiters:
                continue
            if offset(condition.date) == 0:
                linker.send(condition.name, node, outcome)
            else:
                node.note(
                    f"{condition.name} for {condition.date} is not sent: no job here waits for it", condition.line
                )
        for condition in node.deletes:
            if condition.name not in waiters:
                node.note(f"deleting {condition.name} is not carried: no job here waits for it", condition.line)
            elif other := next((each for each in waiters[condition.name] if each is not node), None):
                node.note(
                    f"deleting {condition.name} is not carried, so it holds {other.name} back no more", condition.line
                )


def follower(tag: str, name: str, target: str, producer: Node, outcome: Outcome) -> None:
    """Adds a node that does its work when the producer has had this outcome."""
    draft = Draft(tag, {"name": producer.folder.names.claim(node_name(name)), "progname": target})
    source = Source(producer, outcome, "")
    if _is_plain(source, producer.parent):
        draft.fields |= {"lean": producer.name, "condition": gate(own_days(producer))}
    else:
        draft.fields |= _by_test(ALWAYS, _test(source), [source], [])
    producer.after.append(draft)


def _is_first_pass(source: Source) -> bool:
    """Tells whether the condition comes with the first pass of a job that then goes on repeating."""
    producer = source.producer
    return (
        "cyclecount" in producer.draft.fields
        and producer.is_job
        and not producer.stops
        and source.outcome == producer.ok
    )


def _test(source: Source) -> Test:
    first_pass = f"getjresult('{source.producer.name}') == 0" if _is_first_pass(source) else NEVER
    return any_of(first_pass, source.outcome.test)


def _is_plain(source: Source, group: Node | None) -> bool:
    """Tells whether, seen from a group, the condition is there exactly when its producer has passed."""
    shared = set(group.lineage()) if group else set()
    apart = [each for each in source.producer.lineage() if each not in shared]
    is_conditional = any(each.is_conditional or each.set_time for each in apart)
    return source.outcome.result is Result.OK and not is_conditional and not _is_first_pass(source)


def _by_test(days: Test, ready: Test, sources: list[Source], waits: list[str], window: Test = ALWAYS) -> dict[str, str]:
    """Returns the attributes of a node that runs if a test of its sources and waits holds, and is else skipped."""
    repeating = [each.producer.name for each in sources if _is_first_pass(each)]
    leans = [each for each in sources if not _is_first_pass(each)]
    undecided = any_of(*(opposite(has_ended(name)) for name in (*repeating, *waits)))
    only_failures = not (repeating or waits) and all(each.outcome.result is Result.NOT_OK for each in leans)
    return {
        "lean": ", ".join(dict.fromkeys(each.producer.name for each in leans)),
        "runif": "" if not leans else "any-failed" if only_failures else "always",
        "condition": gate(days, ready, undecided, window),
    }


def _note_absence(node: Node, condition: Condition, producer: Node) -> None:
    if not covers(run_dates(producer), run_dates(node)):
        text = f"on a date on which {producer.name} does not run, it goes on without {condition.name}"
        node.note(f"{text}, where Control-M would have it wait", condition.line)


class _Linker:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._sent: set[tuple[str, Node, Outcome]] = set()
        self._helpers: dict[tuple[object, ...], str] = {}  # the names of the nodes that siblings share

    def send(self, event: str, producer: Node, outcome: Outcome) -> None:
        if (event, producer, outcome) not in self._sent:
            self._sent.add((event, producer, outcome))
            follower("sendevent", f"send-{event}", node_name(event), producer, outcome)

    def link(self, node: Node, sources: list[list[Source]]) -> None:
        """Gives a node its `lean`, `runif` and `condition`. Its sources and its folder must have had theirs."""
        max_wait, adjusts = node.inherited("MAXWAIT"), node.inherited("ADJUST_COND").upper() not in ("", "N", "NO", "0")
        choices = [self._needs(node, *each) for each in zip(node.awaits, sources, strict=True)]
        needs = {f"{index}.{place}": need for index, each in enumerate(choices) for place, need in enumerate(each)}
        formula = substituted(
            node.formula, lambda index: any_of(*(f"{index}.{n}" for n in range(len(choices[int(index)]))))
        )
        required = set(parts_of(formula, "and"))
        node.is_conditional = not all(self._can_lean(node, need, key in required) for key, need in needs.items())
        names = {
            key: self._wait(node, need, max_wait) if isinstance(need, _Wait) else need.producer.name
            for key, need in needs.items()
        }
        days = own_days(node)
        if not node.is_conditional:
            node.draft.fields |= self._by_lean(node, substituted(formula, names.__getitem__))
            node.draft.fields["condition"] = gate(days, window=node.window)
            for condition, found in zip(node.awaits, sources, strict=True):
                if len(found) == 1 and not adjusts:
                    _note_absence(node, condition, found[0].producer)
            return
        tests = {
            key: state_in(names[key], "succeeded", "forced") if isinstance(need, _Wait) else _test(need)
            for key, need in needs.items()
        }
        local = [need for need in needs.values() if isinstance(need, Source)]
        waits = [names[key] for key, need in needs.items() if isinstance(need, _Wait)]
        node.draft.fields |= _by_test(days, substituted(formula, tests.__getitem__), local, waits, node.window)

    def _needs(self, node: Node, condition: Condition, sources: list[Source]) -> list[_Need]:
        """Returns the alternatives by which a condition can come."""
        if not sources:
            event = node_name(condition.name if offset(condition.date) == 0 else f"{condition.name}-{condition.date}")
            text = f"no job here adds {condition.name} for it, so it waits for the event {event}"
            node.note(f"{text}; have that sent for each run date", condition.line)
            return [_Wait("recvevent", event, "", condition, is_certain=True)]
        for producer, outcome, _ in sources:
            loop = next((each for each in producer.lineage() if "cyclecount" in each.draft.fields), None)
            is_apart = loop and loop not in node.lineage()
            if loop and is_apart and not _is_first_pass(Source(producer, outcome, "")) and outcome not in loop.stops:
                node.note(f"{condition.name} now comes only after the last pass of {loop.name}", condition.line)
        if timed := next((each.producer.parent for each in sources if each.producer.set_time), None):
            node.note(f"{condition.name} may now come only after the last time of {timed.title}", condition.line)
        today = [each for each in sources if not each.date]
        needs: list[_Need] = [self._waitfor(node, condition, each) for each in sources if each.date]
        if all(each.producer.folder is node.folder for each in today):
            return [*today, *needs]
        is_certain = any(_is_plain(each, None) for each in today)
        if is_certain and len(today) == 1:
            return [self._waitfor(node, condition, today[0]), *needs]
        for each in today:
            self.send(condition.name, each.producer, each.outcome)
        return [_Wait("recvevent", node_name(condition.name), "", condition, is_certain), *needs]

    def _waitfor(self, node: Node, condition: Condition, source: Source) -> _Wait:
        producer = source.producer
        if source.date:
            text = f"{condition.name} is of another date, for which the first run after the cut-over may find no run"
            node.note(f"{text}; pass that wait by hand", condition.line)
        if not _is_plain(source, None):
            node.note(f"{condition.name} is taken to be there if {producer.name} passed or was skipped", condition.line)
        target = producer.folder.plan.name + (f"/{producer.name}" if producer.parent else "")
        return _Wait("waitfor", target, source.date, condition, is_certain=True)

    def _can_lean(self, node: Node, need: _Need, is_required: bool) -> bool:
        if isinstance(need, _Wait):
            return is_required and need.is_certain
        return _is_plain(need, node.parent) and (is_required or covers(run_dates(need.producer), run_dates(node)))

    def _by_lean(self, node: Node, formula: Test) -> dict[str, str]:
        """Returns the attributes for a formula of names. Each part in parentheses becomes a nulljob."""
        parts = formula.parts if isinstance(formula, Junction) else (formula,)
        names = [
            part
            if isinstance(part, str)
            else self._helper(node, "nulljob", f"{node.name}-{part.word}", self._by_lean(node, part))
            for part in parts
        ]
        is_choice = isinstance(formula, Junction) and formula.word == "or"
        return {"lean": ", ".join(names), "runif": "any-passed" if is_choice else ""}

    def _wait(self, node: Node, wait: _Wait, max_wait: str) -> str:
        days = min(number(max_wait, "MAXWAIT"), _FOR_EVER)
        date = wait.date and f"$({wait.date})"
        fields = {"progname": wait.target, "from": date, "to": date, "condition": gate(own_days(node))}
        if days < _FOR_EVER:
            fields["until"] = f"{days + 1}d" if days else self._clock.text(0)
        plan = node.folder.plan.fields
        if days >= int(plan.get("maxruns", 1)):
            plan["maxruns"] = str(days + 1)
        if node.is_conditional:
            fields["ignoreerr"] = "Y"
            text = f"if {wait.condition.name} does not come, the run stays open until that wait gives up"
            node.note(f"{text}, and ends with a warning", wait.condition.line)
        return self._helper(node, wait.tag, f"await-{wait.condition.name}", fields)

    def _helper(self, node: Node, tag: str, name: str, fields: dict[str, str]) -> str:
        """Returns the name of a node with these attributes beside this one. It is made if there is none yet."""
        key = (node.folder, node.parent, tag, *fields.items())
        if key not in self._helpers:
            self._helpers[key] = node.folder.names.claim(node_name(name))
            node.before.append(Draft(tag, {"name": self._helpers[key]} | fields))
        return self._helpers[key]
