"""A plan that gets another name. It is loaded under the old one, and the store then renames all that it has."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from wloadctl.engine.records import LoadedPlan
from wloadctl.engine.triggers.loading import Loaded
from wloadctl.engine.world import World, not_loaded
from wloadctl.errors import Refusal, suggest
from wloadctl.wording import some_of

_MOST_NAMED = 3


def refuse_bad(world: World, loading: Collection[str], renames: Mapping[str, str]) -> None:
    for old, new in renames.items():
        if new not in loading:
            raise Refusal(f"this load has no plan {new}{suggest(new, loading) or '; give its file too'}")
        if old in loading:
            raise Refusal(f"this load still has a plan {old}, so that cannot become {new}; leave one out")
        if new in world.loaded:
            raise Refusal(f"{new} has been loaded before, and has a history of its own; leave out --rename {old}={new}")
        if old not in world.loaded:
            raise not_loaded(old, None, ())
        if list(renames.values()).count(new) > 1:
            raise Refusal(f"several plans cannot all become {new}; rename one")


def refuse_to_strand(world: World, gone: Sequence[LoadedPlan], loading: Collection[str]) -> None:
    """Refuses to unload a plan that has state while another is added, since that is what a rename looks like."""
    added = sorted(name for name in loading if not world.is_loaded(name))
    new = added[0] if len(added) == 1 else "NEW"
    problems = [
        f"{entry.name} would be unloaded with {' and '.join(state)}, while {some_of(added, _MOST_NAMED)} would start "
        f"afresh; if it was renamed, add --rename {shlex.quote(f'{entry.name}={new}')}, and if not, --force"
        for entry in gone
        if added and (state := list(_state_of(world, entry)))
    ]
    if problems:
        raise Refusal("\n".join(problems))


def _state_of(world: World, entry: LoadedPlan) -> Iterator[str]:
    if entry.variables:
        yield "its stored variables"
    if entry.disabled:
        yield "what is disabled in it"
    if entry.onfile and world.history.arrivals(entry.name):
        yield "its record of the files that it has read"


def as_renamed(loaded: Loaded, name: str) -> Loaded:
    note = f"{loaded.entry.name} is now {name}, with its variables, what is disabled in it, its files and its history"
    return Loaded(replace(loaded.entry, name=name), loaded.is_new_version, [note, *loaded.notes])
