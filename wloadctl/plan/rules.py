"""What must be true of a node's attributes together, and of its children. Each rule yields (attribute, problem)."""

from collections.abc import Iterator, Sequence, Set
from itertools import combinations

from wloadctl.plan.attributes import OUTCOME_LISTS
from wloadctl.plan.node import Node
from wloadctl.plan.setting import Settings
from wloadctl.plan.tags import GROUPS, HANDLERS, NEEDS_PROGNAME, Kind

_EXCLUSIVE = (("agentid", "hostuser"), ("splitcount", "foreach"))
_ONLY_WITH = {"cycleinterval": "cyclecount", "cyclebreak": "cyclecount"}
_FAN_OUT = {"splitcount", "foreach"}


def clashes(own: Settings) -> Iterator[tuple[str, str]]:
    for first, second in _EXCLUSIVE:
        if first in own and second in own:
            yield second, f"<{first}> and <{second}> are both set; keep one"
    if "issplit" in own and own["issplit"].parsed.value and not own.keys() & _FAN_OUT:
        yield "issplit", "<issplit> does not say into how many shards; add <splitcount>"
    written = (own[each.name] for each in OUTCOME_LISTS if each.name in own)
    lists = [(setting.attribute.name, setting.parsed.value) for setting in written if setting.parsed.value]
    for (first, one), (second, other) in combinations(lists, 2):
        if shared := one.codes & other.codes:
            yield second, f"exit code {min(shared)} is in both {first} and {second}; take it out of one"


def gaps(tag: str, kind: Kind, parent: Kind | None, given: Set[str], command: str) -> Iterator[tuple[str, str]]:
    """Attributes that are missing, or that mean nothing without something else."""
    if kind is Kind.JOB and "name" not in given:
        yield "", f"this <{tag}> has no name; add <name>"
    if "progname" not in given and ("{progname}" in command if kind is Kind.JOB else kind in NEEDS_PROGNAME):
        yield "", f"this <{tag}> has no progname; add {'<command> or ' * (kind is Kind.JOB)}<progname>"
    if kind is Kind.MODIVARV and "para" not in given:
        yield "", f"this <{tag}> sets nothing; add <para>varname=NAME,varvalue=VALUE</para>"
    for name, needed in _ONLY_WITH.items():
        if name in given and needed not in given:
            yield name, f"<{name}> has no meaning without <{needed}>; add it (0 is no limit)"
    if kind is Kind.JOB:
        for name in ("progname", "para", "exppara"):
            if name in given and f"{{{name}}}" not in command:
                yield (
                    name,
                    f"the command of <{tag}> has no place for <{name}>; remove it, or add {{{name}}} to its type",
                )
    if kind not in GROUPS and "maxparallel" in given and not given & _FAN_OUT:
        yield "maxparallel", f"<maxparallel> has no meaning on a single {kind}; move it to a group"
    if "allowempty" in given and "foreach" not in given and kind is not Kind.WAITFOR:
        yield "allowempty", "<allowempty> has no meaning without <foreach>; remove it"
    if kind is Kind.INCLUDE and "para" in given and "name" not in given:
        yield "para", "an <include> with <para> is an instance, whose name goes before its nodes' names; add <name>"
    unordered = parent in (None, Kind.PARALLEL)
    if unordered and "async" in given:
        yield "async", "<async> has meaning only on a child of a serial group; remove it"
    if unordered and kind is Kind.WAIT and "lean" not in given:
        yield "", "this <wait> has nothing before it to wait for; move it into a serial group, or give it a <lean>"
    if kind in HANDLERS and parent is not Kind.TRY:
        yield "", f"<{tag}> belongs directly inside a <try>; move it there"


def misplaced(children: Sequence[Node]) -> Iterator[Node]:
    """The children of a try that break its order: the body, then one catch, then one finally."""
    reached = 0
    for child in children:
        rank = {Kind.CATCH: 1, Kind.FINALLY: 2}.get(child.kind, 0)
        if rank < reached or (rank and rank == reached):
            yield child
        reached = max(reached, rank)
