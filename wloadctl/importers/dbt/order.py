"""Puts a project's resources into steps, ordered as `dbt build` orders them.

A data test runs after all that it reads, and before everything that is built on all of that. A unit test runs just
before its model. Tests that read the same resources share a step, since each step pays for dbt's start-up.
An ephemeral model has no step, and nor has an empty file, which dbt skips. What reads one needs what that reads.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from graphlib import TopologicalSorter

from wloadctl.importers.dbt.manifest import MAX_DEPENDENCIES, TOO_MANY_DEPENDENCIES, Resource
from wloadctl.importers.dbt.tally import Tally


@dataclass(frozen=True)
class Step:
    """One call of dbt."""

    name: str
    resources: list[Resource]
    subject: Resource  # what it builds or tests
    rank: int  # below 0 if it runs before its subject, and above if after
    needs: Set[str]


def build_order(resources: Mapping[str, Resource]) -> list[Step]:
    """Returns the steps. It raises CycleError if resources depend on one another, or TooMany."""
    graph = _Graph({key: each for key, each in resources.items() if not each.is_test})
    dependencies = Tally(MAX_DEPENDENCIES, TOO_MANY_DEPENDENCIES)  # they multiply through tests and ephemeral models

    def counted(found: set[str]) -> set[str]:
        dependencies.add(len(found))
        return found

    tests: dict[tuple[str, tuple[str, ...]], list[Resource]] = defaultdict(list)
    for each in resources.values():
        if each.is_test and each.is_run:
            tests[each.type, tuple(sorted(filter(graph.parents.__contains__, each.parents)))].append(each)
    data_tests = {read: group for (kind, read), group in tests.items() if kind == "test" or len(read) != 1}
    guards: dict[str, set[str]] = defaultdict(set)
    for read, group in data_tests.items():
        name = _name(read, group)
        for key in counted(set(graph.first_built_on_all(read))):
            guards[key].add(name)
    steps = []
    done_by: dict[str, set[str]] = {}  # the steps after which a resource can be read
    for key in graph.order:
        resource = resources[key]
        needs = guards[key] | counted(set().union(*(done_by[parent] for parent in graph.parents[key])))
        if group := tests.get(("unit_test", (key,)), []):
            steps.append(Step(_name((key,), group), group, resource, -1, needs))
            needs = needs | {steps[-1].name}
        if resource.is_run:
            steps.append(Step(key, [resource], resource, 0, needs))
        done_by[key] = {key} if resource.is_run else needs
    for read, group in data_tests.items():
        subject = resources[max(read, key=graph.position.__getitem__)] if read else group[0]
        needs = counted(set().union(*(done_by[key] for key in read)))
        steps.append(Step(_name(read, group), group, subject, 1, needs))
    return steps


def _name(read: tuple[str, ...], group: list[Resource]) -> str:
    return f"{group[0].type}s.{'+'.join(read) or 'project'}"


class _Graph:
    """Which resource is built on which. A set of resources is a number, with one bit for each position in `order`."""

    def __init__(self, resources: Mapping[str, Resource]) -> None:
        self.parents = {key: sorted(filter(resources.__contains__, each.parents)) for key, each in resources.items()}
        self.order = list(TopologicalSorter(self.parents).static_order())
        self.position = {key: index for index, key in enumerate(self.order)}
        self._descendants = dict.fromkeys(self.order, 0)
        for key in reversed(self.order):
            for parent in self.parents[key]:
                self._descendants[parent] |= self._descendants[key] | 1 << self.position[key]

    def first_built_on_all(self, keys: tuple[str, ...]) -> Iterator[str]:
        """Yields what is built on all of these, less what is built on something else that it yields."""
        remaining = self._descendants[keys[0]] if keys else 0
        for key in keys:
            remaining &= self._descendants[key]
        while remaining:
            lowest = remaining & -remaining
            first = self.order[lowest.bit_length() - 1]
            yield first
            remaining &= ~(lowest | self._descendants[first])
