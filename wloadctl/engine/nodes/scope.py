"""What the attributes and expressions of one node can see. It notes what they read, which is what a gate waits on."""

from collections.abc import Hashable
from datetime import date, datetime
from itertools import takewhile
from typing import Any

from wloadctl.contract.states import Outcome
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.expr import ExprError, JobFacts
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import BUILT_IN, Node

GATE_POLL = 5.0


class NodeScope:
    def __init__(self, world: World, run: Run, node: Node) -> None:
        self.world, self.run, self.node = world, run, node
        self.topics: dict[Hashable, None] = {}
        self.stale_at: float | None = None  # when the clock may give another answer

    def __getitem__(self, attribute: str) -> Any:
        """The present value of an attribute, or None if it has none."""
        setting = self.node.setting(attribute)
        return setting.resolve(self) if setting else None

    def time_of(self, attribute: str) -> float | None:
        """Of a `deadline` or an `until`."""
        limit = self[attribute]
        return limit.after(self.run.record.due_at, self.world.site.zone_of(self.run.plan)) if limit else None

    def cutoff(self) -> float | None:
        """The earliest `until` of the node and its ancestors."""
        if not self.run.plan.having("until"):
            return None
        times = (NodeScope(self.world, self.run, each).time_of("until") for each in self.run.plan.lineage(self.node))
        return min(filter(None, times), default=None)

    def built_in(self) -> dict[str, str]:
        run, node = self.run, self.node
        loops = (each for each in run.plan.lineage(node) if "cyclecount" in each.own)
        cycle = next((run[loop].cycle for loop in loops), 1) if run.plan.having("cyclecount") else 1
        split, splitcount, item = node.shard or (1, 1, "")
        record = run.record
        values = (
            record.rundate,
            run.number,
            record.plan,
            node.name,
            self.attempt_number(),
            cycle or 1,
            split,
            splitcount,
            item,
        )
        return dict(zip(BUILT_IN, map(str, values), strict=True))

    def attempt_number(self) -> int:
        return max(self.run[self.node].attempts, 1)

    def _before_later_changes(self, name: str) -> str | None:
        """A node that is run again sees a variable as it was before any modivarv that comes after it in the plan."""
        run, position = self.run, self.node.position
        for changer in run.plan.changers.get(name, ()):
            replaced = run[changer].replaced
            if replaced and changer.position >= self.node.end and run[changer].ended:
                apart = list(takewhile(lambda each: each.position > position, run.plan.lineage(changer)))
                branch = next(each for each in run.plan.lineage(self.node) if each.parent == apart[-1].parent)
                if run.plan.nodes[branch.parent or 0].kind is not Kind.PARALLEL and not branch.is_async:
                    return replaced[0 if any("cyclecount" in each.own for each in apart) else 1]
        return None

    # The rest is what expressions ask for.

    def variable(self, name: str) -> str:
        self.topics["variable", self.run.number, name] = None
        if (earlier := self._before_later_changes(name)) is not None:
            return earlier
        if name in self.run.record.variables:
            return self.run.record.variables[name]
        if name in BUILT_IN:
            return self.built_in()[name]
        raise ExprError(
            f"the variable {name} is not set; set it with `wloadctl var set --run {self.run.number} {name} VALUE`"
        )

    def now(self, resolution: int) -> datetime:
        # Every zone's hours and days begin on a quarter of an hour of UTC.
        now, step = self.world.now, min(resolution, 900)
        stale_at = now + GATE_POLL if step < 60 else now - now % step + step
        self.stale_at = min(stale_at, self.stale_at or stale_at)
        return datetime.fromtimestamp(now, self.world.site.zone_of(self.run.plan))

    def job(self, name: str) -> JobFacts:
        self.topics["node", self.run.number, name] = None
        if name not in self.run.plan.by_name:
            raise ExprError(f"there is no node named {name}; name a node of this plan")
        run, node = self.run, self.run.plan.by_name[name]
        progress = run[node]
        if not (node.is_group and progress.ended):
            return JobFacts(progress.shown, progress.exit_code, progress.outcome, progress.message)
        # A group answers as the worst of its jobs, so that splitting a job into shards changes no test of it.
        jobs = [run[each] for each in run.plan.subtree(node) if each.kind is Kind.JOB and run[each].outcome]
        codes = [job.exit_code for job in jobs if job.exit_code is not None]
        only_codes = {job.outcome for job in jobs} - {Outcome.SUCCESS} == {Outcome.WARNING}
        return JobFacts(
            progress.shown,
            max(codes, default=None) if len(codes) == len(jobs) else None,
            Outcome.WARNING if only_codes else None,
            next((job.message for job in jobs if job.message), ""),
        )

    def is_working_day(self, day: date, calendar: str | None) -> bool:
        return self.world.site.calendars.is_working_day(day, calendar or self.run.plan.options.calendar)

    def secret(self, name: str) -> str:
        return self.world.site.secret(name)

    def attempt(self) -> int:
        """For `backoff`, which starts afresh with each pass or resume."""
        progress = self.run[self.node]
        return max(progress.errors + progress.reschedules, 1)
