"""Works out what dbt selects for a criterion such as `fqn:shop.orders`, by the rules of dbt 1.9.

Where a rule is simplified here, it matches more than dbt does and never less. So no stray resource goes unseen.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from wloadctl.importers.dbt.manifest import Resource
from wloadctl.importers.dbt.tally import Tally

_ORDINARY = re.compile(r"[\w.-]+")
_UNUSUAL = re.compile(r"[^\w.-]+")
_ANY = "?"


class Criterion(NamedTuple):
    text: str
    matches: frozenset[str]  # unique ids


class Criteria:
    """Writes criteria that match a resource, and says what else each of them matches."""

    def __init__(self, resources: Mapping[str, Resource], comparisons: Tally) -> None:
        self._resources, self._comparisons = resources, comparisons
        index = partial(_Index, comparisons)
        built = [each for each in resources.values() if each.type != "source"]
        sources = [each for each in resources.values() if each.type == "source"]
        self._names = index((name, each.id) for each in built for name in _names(each))
        self._versions = index(("_".join(each.fqn[-2:]), each.id) for each in built if each.is_versioned)
        self._files = index((name, each.id) for each in built for name in (each.file, each.file.rpartition(".")[0]))
        self._types = index((each.type, each.id) for each in built)
        self._sources = index((_source_name(each), each.id) for each in sources)
        self._children = index((parent, each.id) for each in built for parent in each.parents)
        self._by_name = cache(self._match_name)
        self._by_exact_name = cache(self._match_exact_name)
        self._by_parent = cache(self._match_parent)

    def plain(self, resource: Resource) -> Criterion | None:
        """Returns the resource's full name as a criterion, or None if it cannot be written without wildcards."""
        return self._by_name(resource.name) if _ORDINARY.fullmatch(resource.name) else None

    def narrowing(self, resource: Resource) -> Iterator[Criterion]:
        """Yields the criteria that may tell the resource from others, beginning with its exact name."""
        yield self._by_exact_name(resource.name)
        yield Criterion(f"resource_type:{resource.type}", self._types.equal_to(resource.type))
        if resource.file:
            yield Criterion(f"file:{_pattern(resource.file)}", self._files.like(resource.file))
        if resource.is_test:
            yield from (self._by_parent(key) for key in sorted(resource.parents) if key in self._resources)

    def _match_name(self, name: str) -> Criterion:
        """A name without wildcards also matches all that lies below it, as in a folder of that name."""
        return Criterion(f"fqn:{name}", self._spelt(name).union(self._names.starting_with(f"{name}.")))

    def _match_exact_name(self, name: str) -> Criterion:
        """A name with a wildcard must match to its end, so its last character is written as one."""
        pattern = _pattern(name[:-1]) + _wildcard(name[-1])
        return Criterion(f"fqn:{pattern}", self._spelt(pattern) | self._names.like(name))

    def _match_parent(self, key: str) -> Criterion:
        """The suffix +1 adds the children of all that a criterion matches."""
        parent = self._resources[key]
        if parent.type == "source":
            name = _source_name(parent)
            text, matches = f"source:{_pattern(name)}", self._sources.like(name)
        else:
            text, matches = self._by_exact_name(parent.name)
        children = list(map(self._children.equal_to, matches))
        self._comparisons.add(len(matches) + sum(map(len, children)))
        return Criterion(f"{text}+1", matches.union(*children))

    def _spelt(self, text: str) -> frozenset[str]:
        """Returns what has this very text as a name. For a versioned model, the last two parts are enough."""
        return self._names.equal_to(text) | self._versions.equal_to("_".join(text.split(".")[-2:]))


def _names(resource: Resource) -> set[str]:
    """Returns the names that dbt knows a resource by: in full, without its package, and without its folders too."""
    leaf = resource.fqn[-2:][0] if resource.is_versioned else resource.fqn[-1]
    return {resource.name, ".".join(resource.fqn[1:]), leaf}


def _source_name(source: Resource) -> str:
    """Returns the package, source and table. A dot within one cannot be written in a criterion, like a space."""
    return ".".join(part.replace(".", " ") for part in (source.fqn[0], *source.fqn[-2:]))


def _pattern(text: str) -> str:
    return _UNUSUAL.sub(lambda run: "".join(map(_wildcard, run[0])), text)


@cache
def _wildcard(character: str) -> str:
    """Returns a wildcard for this character alone, if there is one. dbt splits a selector at spaces and commas."""
    return f"[{character}]" if character.isprintable() and character not in " ,!" else _ANY


@cache
def _is_any(character: str) -> bool:
    return _wildcard(character) == _ANY


class _Index:
    """Finds the unique ids that are filed under a text."""

    def __init__(self, comparisons: Tally, entries: Iterable[tuple[str, str]]) -> None:
        self._comparisons = comparisons
        ids: dict[str, list[str]] = defaultdict(list)
        for text, key in entries:
            ids[text].append(key)
        self._ids = {text: frozenset(keys) for text, keys in ids.items()}
        self._texts = sorted(ids)

    def equal_to(self, text: str) -> frozenset[str]:
        return self._ids.get(text, frozenset())

    def starting_with(self, start: str) -> frozenset[str]:
        return self._ids_at(self._having(start, 0, range(len(self._texts))))

    def like(self, text: str) -> frozenset[str]:
        """Returns what the text's pattern matches."""
        spans, at = [range(len(self._texts))], 0  # the texts of a span are alike up to `at`, and match so far
        for is_any, characters in groupby(text, _is_any):
            if len(spans) == 1 and len(spans[0]) == 1 and self._texts[spans[0].start] == text:
                return self._ids[text]
            part = "".join(characters)
            if is_any:
                spans = [each for span in spans for each in self._split(span, slice(at, at + len(part)))]
            else:
                spans = [found for span in spans if (found := self._having(part, at, span))]
            at += len(part)
        return self._ids_at([span.start for span in spans if span and len(self._texts[span.start]) == at])

    def _ids_at(self, positions: Iterable[int]) -> frozenset[str]:
        found = [self._ids[self._texts[position]] for position in positions]
        if len(found) == 1:
            return found[0]  # a lone set may be large, so it is shared
        self._comparisons.add(sum(map(len, found)))
        return frozenset().union(*found)

    def _having(self, part: str, at: int, span: range) -> range:
        """Returns the positions in a span of the texts that have that part there."""
        self._comparisons.add(1)
        there = itemgetter(slice(at, at + len(part)))
        first = bisect_left(self._texts, part, span.start, span.stop, key=there)
        return range(first, bisect_right(self._texts, part, first, span.stop, key=there))

    def _split(self, span: range, place: slice) -> Iterator[range]:
        """Yields the spans of the texts that are alike in that place, and long enough to fill it."""
        while span:
            text = self._texts[span.start]
            self._comparisons.add(1)
            end = bisect_right(self._texts, text[place], span.start, span.stop, key=itemgetter(place))
            if len(text) >= place.stop:
                yield range(span.start, end)
            span = range(end, span.stop)
