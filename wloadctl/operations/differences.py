"""How two texts of a plan differ, in their lines and in what they mean."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from wloadctl.contract.loading import ChangedValueJson, DifferenceJson
from wloadctl.operations.code_differences import CodeComparer
from wloadctl.operations.graph import PlanLink
from wloadctl.operations.language import texts_of
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan

_Values = dict[str, tuple[str, str | None]]  # by attribute: its text, and the group that it is inherited from


def difference(
    old: Plan | None, new: Plan | None, consumers: Iterable[PlanLink], codes: CodeComparer
) -> DifferenceJson:
    """Compares two texts. There is no `old` for a plan that is new, and no `new` for one that goes."""
    if old and new and old.source.digest == new.source.digest:
        return {"lines": [], "code": [], "added": [], "removed": [], "changed": [], "affected": []}
    before, after = ({node.name: node for node in plan.outline()} if plan else {} for plan in (old, new))
    code = codes.compare(old.source.code if old else None, new.source.code if new else None)
    return {
        "lines": [*_lines(old, new), *code.lines],
        "code": code.files,
        "added": [name for name, node in after.items() if name not in before and not node.is_group],
        "removed": [name for name, node in before.items() if name not in after and not node.is_group],
        "changed": _changed((before[name], node) for name, node in after.items() if name in before),
        "affected": sorted({link.consumer for link in consumers}),
    }


def _lines(old: Plan | None, new: Plan | None) -> Iterator[str]:
    before, after = _files(old), _files(new)
    for name in {**after, **before}:
        (old_path, old_text), (new_path, new_text) = (each.get(name, ("/dev/null", "")) for each in (before, after))
        yield from difflib.unified_diff(old_text.splitlines(), new_text.splitlines(), old_path, new_path, lineterm="")
        if old_path != new_path and old_text == new_text:
            yield f"{old_path} is now {new_path}"


def _files(plan: Plan | None) -> dict[str, tuple[str, str]]:
    """Gives the path and the text of each file, by a name that stays the same when the plan is moved."""
    if not plan:
        return {}
    return {os.path.relpath(path, plan.source.path): (path, text) for path, text in texts_of(plan).items()}


def _changed(pairs: Iterable[tuple[Node, Node]]) -> list[ChangedValueJson]:
    """Finds the values that change, each once with all the nodes for which it changes alike."""
    found: defaultdict[tuple[str, str | None, str | None, str | None], list[str]] = defaultdict(list)
    for old, new in pairs:
        before, after = _values(old), _values(new)
        for name in {**before, **after}:
            (was, was_from), (now, now_from) = before.get(name, (None, None)), after.get(name, (None, None))
            if was != now:
                found[name, was, now, now_from or was_from].append(new.name)
    return [
        {"attribute": name, "old": old, "new": new, "set_on": group, "nodes": nodes}
        for (name, old, new, group), nodes in found.items()
    ]


def _values(node: Node) -> _Values:
    """What a group hands down is left out, as it shows on the nodes that it acts on."""
    return {
        name: (each.text, None if each.source == node.name else each.source)
        for name, each in node.effective().items()
        if not (node.is_group and attr.ATTRIBUTES[name].inherited)
    } | {"type": (node.tag, None)}
