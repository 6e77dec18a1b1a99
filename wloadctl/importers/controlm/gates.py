"""Writes a node's `condition`, from its days, its start window and a test of other nodes."""

from wloadctl.errors import Refusal
from wloadctl.expr import parse_condition
from wloadctl.importers.controlm.days import covers
from wloadctl.importers.controlm.logic import ALWAYS, NEVER, Test, all_of, any_of, opposite, parts_of
from wloadctl.importers.controlm.node import Node
from wloadctl.importers.text import Untranslatable


def own_days(node: Node) -> Test:
    """Returns the part of a node's day rule that its plan and its folders have not asked already."""
    known = all_of(node.folder.due or ALWAYS, node.parent.all_days if node.parent else ALWAYS)
    if covers(node.days, node.folder.due or ALWAYS):
        return ALWAYS
    return all_of(*(part for part in parts_of(node.days, "and") if not covers(part, known)))


def gate(days: Test, ready: Test = ALWAYS, undecided: Test = NEVER, window: Test = ALWAYS) -> str:
    """Returns a condition that runs a node on its days, once it is ready and the window is open.

    The node waits while it is not ready and that is undecided, and is skipped after that.
    """
    if undecided == NEVER and window == ALWAYS:
        text = "" if all_of(days, ready) == ALWAYS else str(all_of(days, ready))
    else:
        waits = any_of(undecided, NEVER if window == ALWAYS else ready)
        steps = [] if days == ALWAYS else [f"if({opposite(days)}) CTL_IGN"]
        steps += [f"if({all_of(ready, window)}) CTL_DOIT"]
        steps += ["CTL_WAIT"] if waits == ALWAYS else [f"if({waits}) CTL_WAIT", "CTL_IGN"]
        text = " else ".join(steps)
    try:
        parse_condition(text or str(ALWAYS))
    except Refusal as problem:
        raise Untranslatable(f"its days and conditions cannot be written as one condition ({problem})") from None
    return text
