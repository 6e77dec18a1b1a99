"""Gives each file that matches a plan's `onfile`, and has settled, one due time. `fires` makes that a run.

A file's arrival is stored in the transaction of its due time, so neither a crash nor a prune gives it a second.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from wloadctl.agents.interface import Glob, Matches, Signature
from wloadctl.contract.states import Alert, FireResult
from wloadctl.engine import alerts
from wloadctl.engine.changes import Watch
from wloadctl.engine.records import Arrival, Fire, LoadedPlan, Notice
from wloadctl.engine.site import History, Site
from wloadctl.engine.triggers import overwrites
from wloadctl.engine.triggers.timetable import TICK
from wloadctl.engine.world import Inbox, World
from wloadctl.errors import Refusal
from wloadctl.expr import dates
from wloadctl.plan.plan import Plan
from wloadctl.times import parse_date, rundate_of

BATCH = 100  # files taken in one look at a plan, so that many at once do not stall the rest
_LEAST_PAUSE = 0.5  # between two looks that are asked for


def watch_of(site: Site, name: str, plan: Plan) -> Watch:
    """Where the files of a plan with an `onfile` come. Refuses if the site has no such agent."""
    assert plan.options.onfile
    glob = Glob(plan.options.onfile, os.path.dirname(plan.source.path), with_folders=False)
    return Watch(name, site.hosts(plan.options.agentid)[0].name, glob)


def _digest_of(path: str) -> str:
    return hashlib.sha256(ascii(path).encode()).hexdigest()


def _is_new(arrival: Arrival | None, signature: Signature) -> bool:
    """Whether a file is another delivery than the one that had its run.

    A change of its ctime alone may be a chmod, and one of its inode alone a file system that was mounted again.
    """
    if not arrival or arrival.signature[:2] != list(signature[:2]):
        return True
    _, _, ctime, inode = arrival.signature
    return ctime != signature[2] and (inode != signature[3] or arrival.gone_at is not None)


def _respelt(taken: Mapping[str, Arrival], matches: Matches) -> Iterator[tuple[str, Arrival]]:
    """Each file that has had its run under another path to it, with that arrival. A rename would change its ctime."""
    paths = {_digest_of(path): path for path in matches}
    elsewhere = {tuple(arrival.signature): arrival for digest, arrival in taken.items() if digest not in paths}
    for digest, path in paths.items():
        if _is_new(taken.get(digest), matches[path]) and (known := elsewhere.pop(tuple(matches[path]), None)):
            yield path, known


def rundate_in_name(path: str, pattern: str) -> str:
    """The one date in that format which a file's name holds. Refuses if it has none, or several."""
    if len(found := dates.find(os.path.basename(path), pattern)) != 1:
        raise Refusal(
            f"the file's name has {f'{len(found)} dates' if found else 'no date'} in the format {pattern}; rename it"
        )
    return rundate_of(parse_date(found[0].isoformat()))


def count_new(history: History, name: str, matches: Matches) -> int:
    """Counts the files that have had no run."""
    taken = {each.digest: each for each in history.arrivals(name)}
    taken |= {_digest_of(path): known for path, known in _respelt(taken, matches)}
    return sum(_is_new(taken.get(_digest_of(path)), signature) for path, signature in matches.items())


def _inbox(world: World, name: str) -> Inbox:
    if name not in world.inboxes:
        world.inboxes[name] = Inbox({each.digest: each for each in world.history.arrivals(name)})
    return world.inboxes[name]


def files_seen(world: World, name: str, matches: Matches) -> None:
    """Takes an agent's word on what matches now."""
    if not (inbox := world.inboxes.get(name)) or not inbox.watch:
        return
    new, missing = {}, dict(inbox.taken)
    for path, known in _respelt(inbox.taken, matches):
        moved = inbox.taken[_digest_of(path)] = missing[_digest_of(path)] = replace(known, digest=_digest_of(path))
        world.changes.arrivals[moved] = None
    for path, signature in matches.items():
        arrival = missing.pop(_digest_of(path), None)
        if _is_new(arrival, signature):
            earlier = inbox.new.get(path)
            new[path] = earlier if earlier and earlier[0] == signature else (signature, world.now)
        elif arrival and (arrival.gone_at or arrival.signature != list(signature)):
            arrival.signature, arrival.gone_at = list(signature), None
            world.changes.arrivals[arrival] = None
    for arrival in missing.values():
        if arrival.gone_at is None:
            arrival.gone_at = world.now
            world.changes.arrivals[arrival] = None
    earlier_ones = {path: inbox.taken.get(_digest_of(path)) for path in new if path not in inbox.new}
    if again := {path: arrival for path, arrival in earlier_ones.items() if arrival}:
        overwrites.drop_unread(world, world.loaded[name], again)
        overwrites.doubt_readers(world, name, again, matches)
    inbox.new = dict(sorted(new.items(), key=lambda item: (item[1][1], item[1][0][1], item[0])))
    inbox.looked_at, inbox.is_asked = world.now, False
    note_unseen(world, name, False)
    world.agenda.add(name)


def note_unseen(world: World, name: str, is_unseen: bool) -> None:
    """Has the runs of files that waited through a restart begin only after the inbox has been looked at again."""
    if world.inboxes[name].is_unseen != is_unseen:
        world.inboxes[name].is_unseen = is_unseen
        for run in world.runs_of[name].active.values():
            world.visit_all(run, run.root)
        world.agenda.add(name)


def review(world: World, entry: LoadedPlan) -> float | None:
    """Takes a batch of the files that have settled, oldest first. Returns when to look again."""
    plan = world.plan(entry.name)
    if not plan.options.onfile:
        forget(world, entry.name)
        return None
    is_first_look = entry.name not in world.inboxes
    inbox = _inbox(world, entry.name)
    try:
        watch = watch_of(world.site, entry.name, plan)
    except Refusal as problem:
        if is_first_look or inbox.watch:
            world.changes.notices.append(Notice(Alert.DAEMON, f"nothing watches its onfile: {problem}", entry.name))
        inbox.watch = None
        return None
    if is_first_look:
        note_unseen(world, entry.name, True)
    if inbox.watch != watch:
        inbox.watch, inbox.new = watch, {}
        _ask_to_look(world, inbox)
    if world.now < entry.cursor <= world.now + BATCH * TICK:
        return entry.cursor  # the due times of the last batch reach up to there
    for path, (signature, since) in list(islice(inbox.new.items(), BATCH)):
        if (settled_at := since + plan.options.settle) > inbox.looked_at:
            return _look_again(world, inbox, max(settled_at, inbox.looked_at + _LEAST_PAUSE))
        _take(world, entry, inbox, path, signature)
    return world.now if inbox.new else None


def _look_again(world: World, inbox: Inbox, at: float) -> float | None:
    if world.now < at:
        return at
    if not inbox.is_asked:
        _ask_to_look(world, inbox)
    return None


def _ask_to_look(world: World, inbox: Inbox) -> None:
    assert inbox.watch
    inbox.is_asked = True
    world.connect(inbox.watch.agent)
    world.changes.decisions.append(inbox.watch)


def _take(world: World, entry: LoadedPlan, inbox: Inbox, path: str, signature: Signature) -> None:
    del inbox.new[path]
    arrival = inbox.taken.setdefault(_digest_of(path), Arrival(entry.name, _digest_of(path), []))
    arrival.signature, arrival.gone_at = list(signature), None
    world.edit_plan(entry).cursor = arrival.due_at = max(world.now, entry.cursor + TICK)
    fire = Fire(entry.name, entry.cursor, file=path.encode(errors="backslashreplace").decode())
    world.changes.arrivals[arrival] = world.changes.fires[fire] = None
    pattern = world.plan(entry.name).options.filedate
    try:
        if fire.file != path:
            raise Refusal("its name is not UTF-8; rename it")
        fire.rundate = rundate_in_name(path, pattern) if pattern else None
    except Refusal as problem:
        fire.result, fire.reason = FireResult.MISSED, str(problem)
        alerts.about_plan(world, Alert.MISSED, entry.name, f"the file {fire.file} has no run: {fire.reason}")
    else:
        world.line_up(entry, fire, is_held=signature[2] / 1e9 < (entry.restored_at or 0))


def forget(world: World, name: str) -> None:
    """Stops watching a plan's inbox."""
    if name in world.inboxes:
        note_unseen(world, name, False)
        del world.inboxes[name]


def put_back(world: World, name: str, path: str) -> None:
    """Lets a file whose due time will get no run count as new again."""
    if arrival := _inbox(world, name).taken.get(_digest_of(path)):
        arrival.signature = []
        world.changes.arrivals[arrival] = None
