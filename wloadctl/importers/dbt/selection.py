"""Writes the selector of each step, so that dbt runs the step's own resources and no others."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from functools import cache, reduce
from typing import NamedTuple

from wloadctl.importers.dbt.manifest import Resource
from wloadctl.importers.dbt.matching import Criteria, Criterion
from wloadctl.importers.dbt.order import Step, build_order
from wloadctl.importers.dbt.tally import Tally

_OWN_COMMAND = {"seed": "seed", "model": "run", "snapshot": "snapshot"}  # each runs resources of its type only
ANY_TYPE = "build"
MAX_COMPARISONS = 3_000_000  # a project needs a few for each resource, unless names match one another by the thousand
_AGAIN = 10  # what it counts for to select a resource once more
_TOO_ALIKE = (
    f"telling the resources apart takes more than {MAX_COMPARISONS:,} comparisons; give them names that differ more"
)


class Clash(NamedTuple):
    """Two resources of different steps. No selector has the first step's resources without the stranger."""

    own: Resource
    stranger: Resource


class Selection(NamedTuple):
    """How dbt is called for a step."""

    step: Step
    command: str
    arguments: str  # what follows --select, quoted for a shell
    has_wildcards: bool
    clash: Clash | None  # if there is one, the arguments select too much


def select_steps(resources: Mapping[str, Resource]) -> list[Selection]:
    """Returns a selection for each step. Tests that clash are put in one step, after all that any of them reads."""
    comparisons = Tally(MAX_COMPARISONS, _TOO_ALIKE)
    selector, ordered = _Selector(resources, comparisons), dict(resources)
    while True:
        selections = [selector.select(step) for step in build_order(ordered)]
        clashes = [each.clash for each in selections if each.clash and each.clash.own.is_test]
        if not clashes:
            return selections
        comparisons.add(sum(_AGAIN + len(each.parents) for each in ordered.values()))
        for clash in clashes:
            parents = ordered[clash.own.id].parents | ordered[clash.stranger.id].parents
            ordered |= {test.id: replace(test, parents=parents) for test in clash}


class _Selector:
    """Selects by plain names where they are enough. Otherwise it intersects criteria, and excludes what is left."""

    def __init__(self, resources: Mapping[str, Resource], comparisons: Tally) -> None:
        self._resources, self._comparisons = resources, comparisons
        self._criteria = Criteria(resources, comparisons)
        # Thousands of tests may share a name, and so a large set of matches.
        self._narrowest = cache(self._narrow)
        self._intersection = cache(_intersect)
        self._sorted: Callable[[frozenset[str]], list[str]] = cache(sorted)

    def select(self, step: Step) -> Selection:
        subject, own = step.resources[0], {each.id for each in step.resources}
        command = "test" if subject.is_test else _OWN_COMMAND.get(subject.type, ANY_TYPE)
        chosen, narrowed = set(), set()
        for each in step.resources:
            plain = self._criteria.plain(each)
            if plain and not self._has_strangers(plain, own, subject):
                chosen.add(plain.text)
            else:
                narrowed.add(self._narrowest(each.id))
        excluded, clash = self._exclusions(narrowed, own)
        words = sorted(chosen | {each.text for each in narrowed})
        if excluded:
            words += ["--exclude", *sorted(excluded)]
        if command == ANY_TYPE or (command == "test" and narrowed):
            words += ["--indirect-selection", "empty"]  # or each criterion brings the tests of all that it matches
        return Selection(step, command, shlex.join(words), bool(narrowed), clash)

    def _has_strangers(self, criterion: Criterion, own: Set[str], subject: Resource) -> bool:
        """Says whether the criterion matches something else that the subject's command would run, or test."""
        strangers = self._strangers(criterion.matches, own)
        return any(subject.type not in _OWN_COMMAND or each.type == subject.type for each in strangers)

    def _strangers(self, matches: Iterable[str], own: Set[str]) -> Iterator[Resource]:
        for key in matches:
            self._comparisons.add(1)
            if key not in own:
                yield self._resources[key]

    def _narrow(self, key: str) -> Criterion:
        return reduce(self._intersection, self._criteria.narrowing(self._resources[key]))

    def _exclusions(self, criteria: Set[Criterion], own: Set[str]) -> tuple[set[str], Clash | None]:
        """Returns what excludes the strangers among the criteria's matches. It stops at one that nothing excludes."""
        excluded: set[str] = set()
        matches = (key for each in sorted(criteria) for key in self._sorted(each.matches))
        for stranger in self._strangers(matches, own):
            exclusion = self._narrowest(stranger.id)
            if not (lost := exclusion.matches & own):
                excluded.add(exclusion.text)
            elif stranger.is_run:
                return excluded, Clash(self._resources[min(lost)], stranger)
        return excluded, None


def _intersect(first: Criterion, second: Criterion) -> Criterion:
    """Returns a criterion for what both match. It is the first alone if the second leaves none of that out."""
    if first.matches <= second.matches:
        return first
    return Criterion(f"{first.text},{second.text}", first.matches & second.matches)
