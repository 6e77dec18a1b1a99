"""What a node must wait for because of its place: the order of a serial group, barriers and handlers."""

from collections.abc import Iterator, Sequence

from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tags import HANDLERS, Kind


def needs_by_place(children: Sequence[Node]) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Each child of a serial group, with the siblings that it waits for."""
    previous: tuple[Node, ...] = ()
    unawaited: list[Node] = []  # async nodes that no barrier has waited for
    for index, child in enumerate(children):
        if child.kind in HANDLERS:
            yield child, tuple(children[:index])
            continue
        if child.kind is Kind.WAIT and not child.has(attr.LEAN):
            yield child, (*previous, *unawaited)
            unawaited = []
        else:
            yield child, previous
        if child.is_async:
            unawaited.append(child)
        else:
            previous = (child,)
