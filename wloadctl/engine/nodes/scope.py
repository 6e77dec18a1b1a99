"""One node of one run, and all that its attributes and expressions can see.

A scope notes what they read, which is what a gate then waits on, and what the node's work rests on.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from typing import Any, TypeVar, cast

from wloadctl.agents.host.folders import code_path
from wloadctl.contract.states import BROKEN, Outcome, State
from wloadctl.engine.changes import NodeRef
from wloadctl.engine.nodes import origins, variables
from wloadctl.engine.nodes.variables import Value
from wloadctl.engine.records import NodeRecord
from wloadctl.engine.run import Run
from wloadctl.engine.site import SecretRule
from wloadctl.engine.topics import StateOf, Topic, ValueOf
from wloadctl.engine.triggers.due_times import previous_duetime
from wloadctl.engine.world import World
from wloadctl.expr import ExprError, JobFacts, Template
from wloadctl.plan import attributes as attr
from wloadctl.plan.attributes import Attribute
from wloadctl.plan.host_paths import CODE
from wloadctl.plan.node import Node
from wloadctl.plan.plan import BUILT_IN
from wloadctl.plan.setting import DEFAULT_DEPTH, DEFAULTS, Chosen
from wloadctl.plan.tags import HANDLERS, Kind
from wloadctl.plan.values import AFTER_FAILURES, TimeLimit

GATE_POLL = 5.0
_KEEP_VALUES = (Kind.MODIVARV, Kind.FLOW)  # as a fan-out does its items

_Value = TypeVar("_Value")


class NodeScope:
    def __init__(self, world: World, run: Run, node: Node) -> None:
        self.world, self.run, self.node = world, run, node
        self.topics: dict[Topic, None] = {}
        self.recheck_at: float | None = None  # when the clock may give another answer
        self.origin = origins.nothing_read()
        self.traces_failures = node.kind in _KEEP_VALUES or node.fans_out
        self.secrets: tuple[str, ...] = ()  # the values that it has given out
        self.unfetched: tuple[str, ...] = ()  # the names of those for which it had only a stand-in

    def at(self, node: Node) -> "NodeScope":
        """The scope of another node of the same run."""
        return NodeScope(self.world, self.run, node)

    @property
    def ref(self) -> NodeRef:
        return NodeRef(self.run.number, self.node)

    @property
    def record(self) -> NodeRecord:
        return self.run[self.node]

    def edit(self) -> NodeRecord:
        """The node's record, which is then stored with this turn."""
        return self.world.edit(self.run, self.node)

    def remembered(self, question: Callable[[Run, Node], _Value]) -> _Value:
        """Asks something of the node and all below it, once for as long as the answer holds."""
        return self.world.remembered(self.run, self.node, question, lambda: question(self.run, self.node))

    # Attributes.

    def __getitem__(self, attribute: Attribute[_Value]) -> _Value:
        """The present value of an attribute. Only one with no default can be None."""
        setting = self.node.setting(attribute)
        value: Any = setting and setting.parsed.value
        if setting and setting.blank:
            chosen = self.choose(attribute)
            value = chosen and chosen.value
        return value  # type: ignore[no-any-return]

    def choose(self, attribute: Attribute[_Value]) -> Chosen[_Value] | None:
        """The setting that holds for the node now. While an attempt lasts, it is the one that held at its start."""
        if not (setting := self.node.setting(attribute)):
            return None
        attempt = self.run.live.get(self.node)
        if not (attempt and attempt.frozen and attribute.name in attempt.frozen):
            return setting.choose(self)
        depth, text = attempt.frozen[attribute.name]
        then = next((each for each in setting.choices() if each.depth == depth), DEFAULTS.get(attribute.name))
        return Chosen(then, text or None) if then else None

    def freeze(self, attributes: Iterable[Attribute[Any]]) -> dict[str, tuple[int, str]]:
        """Resolves those of the attributes that have variables, and refuses a bad value. Returns what to store.

        An attribute that reads the node's own result has to wait for it, and is left out.
        """
        frozen, own, inherited = {}, self.node.own, self.node.inherited
        for attribute in attributes:
            setting = own.get(attribute.name) or inherited.get(attribute.name)  # no default has a variable
            if not (setting and setting.blank and self.node.kind in attribute.on):
                continue
            if any(self.run.tree.resolve(name, self.node) is self.node for name in setting.parsed.uses.jobs):
                continue
            if chosen := setting.choose(self):
                _ = chosen.value
            frozen[attribute.name] = (chosen.setting.depth, chosen.text or "") if chosen else (DEFAULT_DEPTH, "")
        return frozen

    def is_known_at_start(self, *attributes: Attribute[Any]) -> bool:
        """Whether these attributes read nothing that the run itself has yet to produce."""
        known = self.run.record.variables.keys() - self.run.plan.changed_variables
        settings = filter(None, map(self.node.setting, attributes))
        uses = [self.node.through_parameters(each.parsed.uses) for setting in settings for each in setting.choices()]
        return all(not each.functions and each.variables <= known for each in uses)

    def time_of(self, attribute: Attribute[TimeLimit | None]) -> float | None:
        """The moment that a `deadline` or an `until` stands for in this run."""
        limit = self[attribute]
        return limit.after(self.run.record.due_at, self.world.site.zone_of(self.run.plan)) if limit else None

    def cutoff(self) -> float | None:
        """The earliest `until` of the node and its ancestors."""
        if not self.run.tree.having(attr.UNTIL):
            return None
        times = (self.at(each).time_of(attr.UNTIL) for each in self.node.lineage())
        return min(filter(None, times), default=None)

    # Variables.

    def built_in(self) -> dict[str, str]:
        run, node, copy = self.run, self.node, self.node.copy
        loops = (each for each in node.lineage() if each.has(attr.CYCLECOUNT))
        cycle = next((run[loop].cycle for loop in loops), 1) if run.tree.having(attr.CYCLECOUNT) else 1
        return {
            "rundate": run.record.rundate,
            "runid": str(run.number),
            "plan": run.record.plan,
            "job": node.name,
            "attempt": str(max(self.record.attempts, 1)),
            "cycle": str(cycle or 1),
            "split": str(copy.number if copy else 1),
            "splitcount": str(copy.of if copy else 1),
            "item": copy.item if copy else "",
        }

    # The rest is what expressions ask for.

    def variable(self, name: str) -> str:
        if parameter := self.node.parameter(name):
            instance, template = parameter
            _refuse_hidden_item(self.node, name, instance)
            return self._render_for(instance, template)
        if name == CODE and (code := self.run.plan.source.code):
            return code_path(code)
        for owner in variables.holders(self.node):
            self.topics[ValueOf(self.run.number, name, owner)] = None
            text, origin = variables.seen_by(self.run, self.node, name, owner)
            if text is not None:
                _refuse_hidden_item(self.node, name, owner or self.run.root)
                if origin:
                    origins.note_variable(self.origin, origin)
                return text
        if name == "item" and (fan_out := _fan_out_around(self.node)):
            origins.note_variable(self.origin, variables.held(self.run, name, fan_out).origin or origins.nothing_read())
        if name in BUILT_IN:
            return self.built_in()[name]
        raise ExprError(
            f"the variable {name} is not set; set it with `wloadctl var set --run {self.run.number} {name} VALUE`"
        )

    def value_of(self, template: Template) -> Value:
        """Resolves a text that is to be kept in a variable, and says what it was made from."""
        apart = self.at(self.node)
        text = template.render(apart)
        origins.note_variable(self.origin, apart.origin)
        return Value(text, apart.origin if apart.origin["read"] or apart.origin["failed"] else None)

    def _render_for(self, node: Node, template: Template) -> str:
        """Resolves a text of another node. What that reads, be it the clock, counts as read by this one."""
        other = self.at(node)
        other.topics, other.recheck_at, other.origin = self.topics, self.recheck_at, self.origin
        other.traces_failures = self.traces_failures
        text = template.render(other)
        self.recheck_at = other.recheck_at
        return text

    def now(self, resolution: int) -> datetime:
        # Every zone's hours and days begin on a quarter of an hour of UTC.
        now, step = self.world.now, min(resolution, 900)
        recheck_at = now + GATE_POLL if step < 60 else now - now % step + step
        self.recheck_at = min(recheck_at, self.recheck_at or recheck_at)
        return datetime.fromtimestamp(now, self.world.site.zone_of(self.run.plan))

    def duetime(self) -> datetime:
        return datetime.fromtimestamp(self.run.record.duetime, self.world.site.zone_of(self.run.plan))

    def previous_duetime(self) -> datetime:
        return datetime.fromtimestamp(previous_duetime(self.world, self.run), self.world.site.zone_of(self.run.plan))

    def named(self, name: str) -> Node:
        """The node that a name means here."""
        if not (node := self.run.tree.resolve(name, self.node)):
            raise ExprError(f"there is no node named {name}; name a node of this plan")
        self.topics[StateOf(self.run.number, node.name)] = None
        return node

    def job(self, name: str) -> JobFacts:
        return cast(JobFacts, _Facts(self, self.named(name)))

    def output(self, node: str, name: str) -> str | None:
        found = self.outputs_of(self.named(node), name)
        return found[-1] if found else None

    def outputs(self, node: str, name: str) -> Sequence[str]:
        source = self.at(self.named(node))
        found = self.outputs_of(source.node, name)
        if source.record.ended and (fate := source.remembered(_why_unreliable)):
            raise ExprError(f"{source.node.name} was {fate}, so its list of {name} is not known; rerun it")
        if source.record.state in BROKEN and not follows_failures(self.node):
            raise ExprError(f"{source.node.name} did not pass, so its list of {name} may lack items; mend it first")
        return found

    def outputs_of(self, node: Node, name: str) -> Sequence[str]:
        source = self.at(node)
        if not (source.record.ended or source.record.override or self.node.contains(node)):
            raise ExprError(f"{node.name} has not ended, so its outputs are not known; add it to this node's <lean>")
        self.note_reading(node, name)
        return self.world.outputs(self.run, node, name)

    def note_reading(self, node: Node, name: str) -> None:
        world, run = self.world, self.run
        self.origin["read"][origins.key_of(node, name)] = origins.digest_given(world, run, node, name)
        if self.traces_failures and not self.origin["failed"]:
            self.origin["failed"] = world.remembered(
                run, node, (origins.failed_giver, name), lambda: origins.failed_giver(world, run, node, name)
            )

    def is_working_day(self, day: date, calendar: str | None) -> bool:
        return self.world.site.calendars.is_working_day(day, calendar or self.run.plan.options.calendar)

    def secret(self, name: str) -> str:
        site = self.world.site
        site.check_secret(name, self.run.record.loaded_plan)
        if not site.secret_rules.get(name, SecretRule()).has_command:
            value = site.secret(name)
        else:
            value = (self.run.live[self.node].secrets or {}).get(name) or ""
            if not value and name not in self.unfetched:
                self.unfetched += (name,)
        self.secrets += (value,)
        return value

    def attempt(self) -> int:
        """The number that `backoff` goes by, which starts afresh with each iteration or resume."""
        return max(self.record.errors + self.record.reschedules, 1)


class _Facts:
    """Has the fields of `JobFacts`, and notes that the message is read only if it is."""

    def __init__(self, reader: NodeScope, node: Node) -> None:
        self._reader, self._node = reader, node
        record = reader.run[node]
        self.state, self.exit_code, self.outcome = record.shown, record.exit_code, record.outcome
        if node.is_group and record.ended:
            self.exit_code, self.outcome = reader.at(node).remembered(_worst_of_jobs)

    @property
    def message(self) -> str:
        self._reader.note_reading(self._node, origins.MESSAGE)
        return origins.message_of(self._reader.world, self._reader.run, self._node)


def _worst_of_jobs(run: Run, group: Node) -> tuple[int | None, Outcome | None]:
    """The exit code and the outcome with which a group answers, so that splitting a job changes no test of it."""
    jobs = [run[each] for each in run.tree.subtree(group) if each.is_job and run[each].outcome]
    codes = [job.exit_code for job in jobs if job.exit_code is not None]
    only_codes = {job.outcome for job in jobs} - {Outcome.SUCCESS} == {Outcome.WARNING}
    return max(codes, default=None) if len(codes) == len(jobs) else None, Outcome.WARNING if only_codes else None


def _fan_out_around(node: Node) -> Node | None:
    return next((each.parent for each in node.lineage() if each.is_copy), None)


def _refuse_hidden_item(node: Node, name: str, giver: Node) -> None:
    """Refuses a value from outside a copy in place of the one that tells the copies apart."""
    if name not in ("item", "split") or not node.copy or giver.copy == node.copy:
        return
    fan_out = _fan_out_around(node)
    if fan_out and name == ("item" if fan_out.has(attr.FOREACH) else "split"):
        raise ExprError(
            f"a variable or parameter named {name} hides that of each copy of {fan_out.name}, so all would do the "
            "same work; give it another name"
        )


def follows_failures(node: Node) -> bool:
    """Whether the node is there to run after failures, so that a repair gives it its turn again."""
    return any(each.kind in HANDLERS or each.constant(attr.RUNIF) in AFTER_FAILURES for each in node.lineage())


def _why_unreliable(run: Run, node: Node) -> str | None:
    """Says what became of a node that has ended without having done its work, and that no failure shows."""
    record = run[node]
    if record.shown in (State.SKIPPED, State.FORCED, State.BLOCKED):
        return record.shown
    if record.state is not State.WARNING:
        return None
    workers = [run[each] for each in run.tree.subtree(node) if run[each].outcome]
    is_ignored = all(each.outcome not in (Outcome.SUCCESS, Outcome.WARNING) for each in workers)
    return "ignored after its failure" if not record.cycle or (workers and is_ignored) else None
