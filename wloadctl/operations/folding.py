"""Chooses the part of a tree that is shown, however large the tree is."""

import heapq
from collections.abc import Collection, Mapping, Sequence

from wloadctl.contract.states import State
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tree import Tree, in_plan_order

USUAL_ROWS = 100  # groups open by themselves up to this many
MOST_CHILDREN = 40  # a group with more shows only those that stand out
MOST_LEANING = 250  # in place of that, for children that lean, since their graph is what there is to see
LEAST_CHILDREN = 10  # filled up with others to this many
MOST_DEPTH = 30

# What is shown first when not all can be. A group ranks with the first of its descendants.
_CHOSEN, _NEIGHBOUR, CRITICAL, ORDINARY = -2, -1, 4, 5
RANKS = {
    state: rank
    for rank, states in enumerate(
        [
            (State.FAILED, State.UNREACHABLE),
            (State.HELD, State.RETRYING, State.STOPPING),
            (State.RUNNING,),
            (State.WARNING, State.FORCED),
        ]
    )
    for state in states
}

Shown = Mapping[Node, Sequence[Node]]  # each open group, with the children that it shows, in plan order


def unfold(
    tree: Tree, ranks: Mapping[Node, int], opened: Collection[str], folded: Collection[str], chosen: Node | None
) -> Shown:
    """Chooses the groups to open and their children. Choosing a node moves nothing, unless it would be out of sight."""
    shown = _unfold(tree, ranks, opened, folded)
    if not chosen or not chosen.parent or chosen in shown.get(chosen.parent, ()):
        return shown
    neighbours = dict.fromkeys((*tree.needs(chosen), *tree.dependents(chosen)), _NEIGHBOUR)
    around = [each.name for each in chosen.parent.lineage()]
    return _unfold(tree, {**ranks, **neighbours, chosen: _CHOSEN}, [*opened, *around], folded)


def _unfold(tree: Tree, own_ranks: Mapping[Node, int], opened: Collection[str], folded: Collection[str]) -> Shown:
    ranks: dict[Node, int] = {}
    for origin, rank in sorted(own_ranks.items(), key=lambda pair: pair[1]):
        if rank < ORDINARY:
            for node in origin.lineage():
                ranks.setdefault(node, rank)

    def rank_of(node: Node) -> int:
        return ranks.get(node, ORDINARY)

    shown: dict[Node, list[Node]] = {}
    waiting = [(0, 0, tree.root.order, tree.root.name)] if tree.children(tree.root) else []
    room = USUAL_ROWS
    while waiting:
        _, depth, _, name = heapq.heappop(waiting)
        group = tree.by_name[name]
        children = list(tree.children(group))
        if is_huge := _is_huge(children):
            children = heapq.nsmallest(MOST_CHILDREN, children, key=rank_of)
            children[LEAST_CHILDREN:] = [child for child in children[LEAST_CHILDREN:] if rank_of(child) < CRITICAL]
        is_dull = is_huge and depth > 0 and rank_of(group) >= CRITICAL
        # What is opened or folded by hand leaves the room as it was, so that no other group moves with it.
        rows = min(len(children), MOST_CHILDREN)
        if fits := rows <= room and not is_dull:
            room -= rows
        if (fits or name in opened) and name not in folded and depth < MOST_DEPTH:
            shown[group] = sorted(children, key=in_plan_order)
            for child in filter(tree.children, children):
                heapq.heappush(waiting, (rank_of(child), depth + 1, child.order, child.name))
    return shown


def _is_huge(children: Sequence[Node]) -> bool:
    if len(children) > MOST_LEANING:
        return True
    return len(children) > MOST_CHILDREN and not any(child.has(attr.LEAN) and not child.is_copy for child in children)
