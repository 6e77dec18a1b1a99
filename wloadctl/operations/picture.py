"""A tree as boxes and arrows. The arrows are the needs that the engine itself goes by.

Every node is in exactly one box: its own, that of a folded group, or a gap. So no need is lost by folding.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from wloadctl.contract.picture import BoxJson, NeighboursJson, PictureJson, ReadPicture
from wloadctl.contract.states import State
from wloadctl.engine import is_handler
from wloadctl.operations.context import AppContext
from wloadctl.operations.folding import Shown, unfold
from wloadctl.operations.handlers import answers
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree, in_plan_order


@answers(ReadPicture)
def read_picture(context: AppContext, request: ReadPicture) -> PictureJson:
    tree = context.store.plan(context.entry(request.plan).source).tree
    chosen = tree.by_name.get(request.chosen or "")
    shown = unfold(tree, {}, request.opened, request.folded, chosen)
    return picture_json(tree, shown, chosen, lambda _: State.PENDING)


def picture_json(tree: Tree, shown: Shown, chosen: Node | None, state_of: Callable[[Node], State]) -> PictureJson:
    boxes: list[BoxJson] = []
    box_of: dict[Node, int] = {}
    upstream, downstream = (_upstream(tree, chosen), tree.after(chosen)) if chosen else (set(), set())

    def add(node: Node, parent: int | None, left_out: Sequence[Node] = ()) -> None:
        index, is_open = len(boxes), node in shown and not left_out
        within = [each for top in left_out or [node] for each in tree.subtree(top)]
        box_of.update(dict.fromkeys(within, index))  # until a child takes its own
        boxes.append(
            {
                "name": node.name,
                "type": node.tag if not node.fans_out else "fan-out",
                "parent": parent,
                "child_count": len(tree.children(node)),
                "is_open": is_open,
                "left_out": len(left_out),
                "counts": Counter(state_of(each) for each in within if not each.is_group),
                "is_upstream": not upstream.isdisjoint(within),
                "is_downstream": not downstream.isdisjoint(within),
            }
        )
        if not is_open:
            return
        for is_shown, children in _stretches(tree, node, shown[node]):
            if is_shown:
                for child in children:
                    add(child, index)
            else:
                add(node, index, children)

    add(tree.root, None)
    arrows = {(box_of[need], box_of[node]) for node in box_of for need in _drawn_needs(tree, node)}
    return {
        "boxes": boxes,
        "arrows": [[need, needer] for need, needer in sorted(arrows) if need != needer],
        "chosen": neighbours_json(tree, chosen) if chosen else None,
    }


def neighbours_json(tree: Tree, node: Node) -> NeighboursJson:
    def names(related: Callable[[Node], Sequence[Node]]) -> list[str]:
        found = {other for each in node.lineage() for other in related(each)}
        return [each.name for each in sorted(found, key=in_plan_order)]

    return {"name": node.name, "needs": names(tree.needs), "needed_by": names(tree.dependents)}


def _stretches(tree: Tree, group: Node, shown: Sequence[Node]) -> Iterator[tuple[bool, list[Node]]]:
    """Splits the children into those shown and those left out. Where order counts, each gap keeps its place."""
    children, is_shown = tree.children(group), set(shown).__contains__
    if group.kind is Kind.PARALLEL:
        children = sorted(children, key=is_shown, reverse=True)
    return ((key, list(stretch)) for key, stretch in groupby(children, is_shown))


def _drawn_needs(tree: Tree, node: Node) -> Sequence[Node]:
    """Returns the node's needs. A handler needs all before it, which arrows from the last of those say as well."""
    needs = tree.needs(node)
    if not needs or not is_handler(node):
        return needs
    implied = {earlier for need in needs for earlier in tree.needs(need)}
    return [need for need in needs if need not in implied]


def _upstream(tree: Tree, origin: Node) -> set[Node]:
    """Finds everything that must have ended before the node's turn."""
    found: set[Node] = set()
    asked: set[Node] = set()
    todo = [origin]
    while todo:
        for node in todo.pop().lineage():
            if node in asked:
                break
            asked.add(node)
            for need in tree.needs(node):
                if need not in found:
                    found.update(below := tree.subtree(need))
                    todo.extend(below)
    return found
