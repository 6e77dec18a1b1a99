"""The nodes of a plan in their places: who holds whom, and who needs whom.

A tree can grow, when a node that fans out is given its items. Nothing that was in it changes by that, so a run may hold
on to its nodes. All that depends on where a node stands is answered here.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import attrgetter
from typing import Any

from wloadctl.errors import NotFound, Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan import limits, values
from wloadctl.plan.attributes import Attribute
from wloadctl.plan.node import Copy, Node
from wloadctl.plan.order import needs_by_place
from wloadctl.plan.problems import suggest_name
from wloadctl.plan.tags import Kind

_ANY_ITEM = "*"  # stands for the items that only a run will know
_NOT_INDEXED = ("progname", "para")  # nearly every node has these

in_plan_order = attrgetter("order")


class Tree:
    def __init__(self, root: Node, children: Mapping[Node, Sequence[Node]], templates: Mapping[Node, Node]) -> None:
        """`templates` has the node that each fan-out copies. Call `link` before asking for needs."""
        self.root = root
        self.by_name: dict[str, Node] = {}
        self._children, self._templates = dict(children), dict(templates)
        self._needs: dict[Node, tuple[Node, ...]] = {}
        self._dependents: dict[Node, list[Node]] = {}
        self._having: dict[str, dict[Node, None]] = {}
        self._changers: dict[tuple[str, Node | None], dict[Node, None]] = {}
        self._lean_count = 0
        for node in self.subtree(root):
            self._index(node)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.subtree(self.root))

    def __len__(self) -> int:
        return len(self.by_name)

    def __contains__(self, node: Node) -> bool:
        return self.by_name.get(node.name) is node

    def node(self, name: str, plan: str) -> Node:
        """The node of that name. `plan` is the plan's name, for the refusal if there is none."""
        if name not in self.by_name:
            hint = suggest_name(name, self.by_name) or "; `wloadctl show` lists them"
            raise NotFound(f"plan {plan} has no node {name!r}{hint}")
        return self.by_name[name]

    def resolve(self, name: str, asker: Node) -> Node | None:
        """The node that a name means where the asker stands. One in the same copy or instance comes first."""
        if asker.parent and (asker.copy or asker.prefix):
            for around in asker.parent.owners():
                found = self.by_name.get(around.prefix + name + (around.copy.suffix if around.copy else ""))
                if found and around.contains(found):
                    return found
        return self.by_name.get(name)

    def children(self, node: Node) -> Sequence[Node]:
        return self._children.get(node, ())

    def subtree(self, top: Node) -> list[Node]:
        """The node and all below it, in plan order."""
        found, todo = [], [top]
        while todo:
            found.append(node := todo.pop())
            if node in self._children:
                todo.extend(reversed(self._children[node]))
        return found

    def needs(self, node: Node) -> Sequence[Node]:
        """What must have ended before the node's turn."""
        return self._needs.get(node, ())

    def dependents(self, node: Node) -> Sequence[Node]:
        return self._dependents.get(node, ())

    def downstream(self, origins: Iterable[Node]) -> list[Node]:
        """Everything that needs one of these nodes, however indirectly, in plan order."""
        found: set[Node] = set()
        ends: set[Node] = set()  # nodes whose end is at stake
        todo = [below for origin in origins for below in self.subtree(origin)]
        while todo:
            for node in todo.pop().lineage():
                if node in ends:
                    break
                ends.add(node)
                for dependent in self.dependents(node):
                    if dependent not in found:
                        below = self.subtree(dependent)
                        found.update(below)
                        todo.extend(below)
        return sorted(found, key=in_plan_order)

    def upstream(self, node: Node, is_followed: Callable[[Node], bool] = lambda _: True) -> list[Node]:
        """Everything that the node needs, however indirectly, in plan order. It goes on only from what is followed."""
        found: set[Node] = set()
        turns: set[Node] = set()  # nodes whose needs have been followed
        todo = [node]
        while todo:
            for each in takewhile(lambda each: each not in turns, todo.pop().lineage()):
                turns.add(each)
                for need in self.needs(each):
                    if need not in found:
                        below = self.subtree(need)
                        found.update(below)
                        todo.extend(filter(is_followed, below))
        return sorted(found, key=in_plan_order)

    def downstream_once_grown(self, origins: Sequence[Node]) -> list[Node]:
        """What is downstream of these nodes, with each fan-out that has no items yet and whose copies will be."""
        growing = {fan_out: set(self._leans_of_copies(fan_out)) for fan_out in self.unexpanded()}
        reached: list[Node] = []
        while True:
            found = [*reached, *self.downstream([*origins, *reached])]
            below = (each for top in (*origins, *found) for each in self.subtree(top))
            at_stake = {around for each in below for around in each.lineage()}
            if not (more := [each for each, needs in growing.items() if each not in reached and needs & at_stake]):
                return found
            reached += more

    def _leans_of_copies(self, fan_out: Node) -> Iterator[Node]:
        for node in self._to_be_copied(fan_out):
            yield from filter(None, (self.resolve(name, fan_out) for name in node.constant(attr.LEAN) or ()))

    def _to_be_copied(self, fan_out: Node) -> list[Node]:
        """The nodes of a fan-out's template, with those of the templates in it."""
        found = [self._templates[fan_out]]
        for node in found:
            found.extend([self._templates[node]] if node.fans_out else self.children(node))
        return found

    def after(self, node: Node) -> set[Node]:
        """What is downstream of a node and not below it."""
        return {each for each in self.downstream([node]) if not node.contains(each)}

    def having(self, attribute: Attribute[Any]) -> Iterable[Node]:
        """The nodes that set an attribute which is not inherited. It is false if there are none."""
        return self._having.get(attribute.name, {})

    def having_once_grown(self, attribute: Attribute[Any]) -> Iterator[tuple[Node, Node]]:
        """Each node that sets an attribute, or whose copies will, with the node of this tree that stands for it.

        That is the node itself, or the fan-out around it that has no items yet.
        """
        yield from ((node, node) for node in self.having(attribute))
        for fan_out in self.unexpanded():
            yield from ((node, fan_out) for node in self._to_be_copied(fan_out) if node.has(attribute))

    def once_grown(self, top: Node) -> Iterator[tuple[Node, Node]]:
        """Each node from `top` down, and each that a fan-out there will copy, with the node that stands for it."""
        for node in self.subtree(top):
            yield node, node
            if self.is_unexpanded(node):
                yield from ((each, node) for each in self._to_be_copied(node))

    def changers(self, variable: str, owner: Node | None = None) -> Iterable[Node]:
        """The modivarv nodes that set a variable of the run, or one of that copy or instance."""
        return self._changers.get((variable, owner), {})

    def template(self, node: Node) -> Node:
        return self._templates[node]

    def is_unexpanded(self, node: Node) -> bool:
        """Whether the node fans out, and has not been given its items yet."""
        return node.fans_out and node not in self._children

    def unexpanded(self) -> list[Node]:
        return [node for node in self._templates if node not in self._children and node in self]

    def may_grow(self, name: str) -> bool:
        """Whether a fan-out that has no items yet could make a node of that name."""
        original = name.partition("[")[0]
        if original == name:
            return False
        to_come = (node for fan_out in self.unexpanded() for node in self._to_be_copied(fan_out))
        return any(node.name.partition("[")[0] == original for node in to_come)

    # Growing.

    def copy(self) -> "Tree":
        """A tree of the same nodes that can grow by itself."""
        other = copy.copy(self)
        other.by_name, other._needs = dict(self.by_name), dict(self._needs)
        other._children, other._templates = dict(self._children), dict(self._templates)
        other._dependents = {node: list(dependents) for node, dependents in self._dependents.items()}
        other._having = {name: dict(nodes) for name, nodes in self._having.items()}
        other._changers = {name: dict(nodes) for name, nodes in self._changers.items()}
        return other

    def grown(self, items_of: Callable[[Node], Sequence[str] | None]) -> "Tree":
        """This tree with each fan-out expanded for which there are items, those in the new copies too."""
        tree, todo = self, self.unexpanded()
        for node in todo:
            if (items := items_of(node)) is not None:
                tree = self.copy() if tree is self else tree
                tree.link(added := tree.expand(node, items))
                todo.extend(filter(tree.is_unexpanded, added))
        return tree

    def sample(self) -> "Tree":
        """This tree with one copy for each fan-out whose items only a run will know."""
        return self.grown(lambda _: [_ANY_ITEM])

    def collapse(self, node: Node) -> list[Node]:
        """Takes a fan-out's copies away again. Returns the nodes that are gone."""
        gone = self.subtree(node)[1:]
        for need in {need: None for each in gone for need in self.needs(each) if not node.contains(need)}:
            self._dependents[need] = [
                each for each in self._dependents[need] if each is node or not node.contains(each)
            ]
        for each in gone:
            del self.by_name[each.name]
            self._lean_count -= _lean_count(each)
            for index in (self._children, self._templates, self._needs, self._dependents):
                index.pop(each, None)
            for members in self._having.values():
                members.pop(each, None)
            for variable in variables_set_by(each):
                self._changers.pop((variable, each.owner), None)
        del self._children[node]
        return gone

    def expand(self, node: Node, items: Sequence[str]) -> list[Node]:
        """Gives a node that fans out one copy of its template for each item. Returns the new nodes, not yet linked.

        Fan-outs in the copies are expanded too, where the plan itself gives their items.
        """
        template = self._templates[node]
        if len(self) + len(items) * self._total(template, lambda _: 1) > limits.MAX_NODES:
            raise Refusal(limits.TOO_MANY_NODES)
        if self._lean_count + len(items) * self._total(template, _lean_count) > limits.MAX_LEANS:
            raise Refusal(limits.TOO_MANY_LEANS)
        suffix = node.copy.suffix if node.copy else ""
        children: dict[Node, list[Node]] = {}
        templates: dict[Node, Node] = {}

        def clone(original: Node, parent: Node, within: Copy) -> Node:
            made = replace(original, parent=parent, name=original.name + within.suffix, copy=within)
            if made.name in self.by_name:
                raise Refusal(f"the name {made.name} is taken, at {self.by_name[made.name].place}; rename one")
            if len(made.name.encode()) > limits.MAX_KEY_BYTES:
                raise Refusal(f"the name {made.name[:60]}… passes {limits.MAX_KEY_BYTES:,} bytes; use shorter items")
            if made.fans_out:
                templates[made] = self._templates[original]
                if (known := constant_items(made)) is not None:
                    copy_all(made, templates[made], known, within.suffix)
            elif original in self._children:
                children[made] = [clone(child, made, within) for child in self._children[original]]
            return made

        def copy_all(parent: Node, original: Node, items: Sequence[str], suffix: str) -> None:
            children[parent] = copies = []
            for number, item in enumerate(items, 1):
                within = Copy(number, len(items), item, f"{suffix}[{values.copy_label(item)}]", (*parent.order, number))
                copies.append(clone(original, parent, within))

        copy_all(node, template, items, suffix)
        self._children |= children
        self._templates |= templates
        added = self.subtree(node)[1:]
        for each in added:
            self._index(each)
        return added

    def link(self, nodes: Sequence[Node]) -> None:
        """Works out what these nodes need: by their places in their groups, and by `lean`."""
        placed: dict[Node, tuple[Node, ...]] = {}
        for group in nodes:
            if group.is_group and group.kind is not Kind.PARALLEL:
                placed.update(needs_by_place(self.children(group)))
        for node in nodes:
            needs = placed.get(node, ())
            if node.has(attr.LEAN):
                needs = tuple(dict.fromkeys((*needs, *self._leans(node))))
            if needs:
                self._needs[node] = needs
            for need in needs:
                self._dependents.setdefault(need, []).append(node)

    def _leans(self, node: Node) -> list[Node]:
        """The nodes that `lean` names, and the loops around them, since their work is not final before those end."""
        named = [found for name in node.constant(attr.LEAN) or () if (found := self.resolve(name, node))]
        around = (group for each in named for group in each.lineage() if group is not each)
        return [*named, *(group for group in around if group.repeats and not group.contains(node))]

    def _total(self, template: Node, count: Callable[[Node], int]) -> int:
        """Sums a count over the nodes of one copy of a template."""
        if template.fans_out:
            return count(template) + _copy_count(template) * self._total(self._templates[template], count)
        return count(template) + sum(self._total(child, count) for child in self.children(template))

    def _index(self, node: Node) -> None:
        self.by_name.setdefault(node.name, node)
        self._lean_count += _lean_count(node)
        for name in node.own:
            if name not in _NOT_INDEXED:
                self._having.setdefault(name, {})[node] = None
        for variable in variables_set_by(node):
            self._changers.setdefault((variable, node.owner), {})[node] = None


def _lean_count(node: Node) -> int:
    lean = node.own.get("lean")
    return len(lean.parsed.value or ()) if lean else 0


def variables_set_by(node: Node) -> Iterable[str]:
    assignments = node.constant(attr.PARA) if node.kind is Kind.MODIVARV else None
    return assignments or ()


def constant_items(node: Node) -> Sequence[str] | None:
    """The items of a node that fans out, if the plan alone gives them."""
    if not node.constant(attr.ISSPLIT):
        return None  # a variable has yet to say whether it fans out at all
    if node.has(attr.FOREACH):
        return node.constant(attr.FOREACH)
    count = node.constant(attr.SPLITCOUNT)
    return None if count is None else values.numbered_items(count)


def _copy_count(node: Node) -> int:
    """The number of its `constant_items`, without making them."""
    if not node.constant(attr.ISSPLIT):
        return 0
    items, count = node.constant(attr.FOREACH), node.constant(attr.SPLITCOUNT)
    return len(items or ()) if node.has(attr.FOREACH) else count or 0
