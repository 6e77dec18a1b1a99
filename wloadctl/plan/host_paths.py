"""Checks what a plan says of paths that exist only where a job runs: `$(code)`, and mounts."""

from collections.abc import Iterator, Sequence

from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import variables_set_by

CODE = "code"  # the variable, in a plan that has a <code>
_FOR_THE_HOST = (
    *(attr.PROGNAME, attr.PARA, attr.EXPPARA, attr.PREVSHELL, attr.NEXTSHELL),
    *(attr.ENV, attr.ENVFILE, attr.WORKDIR, attr.SHELL, attr.MOUNT),
)


def misuses_of_code(written: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each node that sets `$(code)`, or reads it where no job's host will fill it in, with what is wrong."""
    for node in written:
        if CODE in variables_set_by(node):
            yield node, "$(code) is the copy of <code>, so no modivarv can set it; rename the variable"
        for attribute, uses in node.uses():
            is_handed_on = node.fans_out or node.is_job or node.kind is Kind.INCLUDE
            is_unused = attribute in attr.LABELS or (attribute is attr.WORKDIR and _watches_whole_path(node))
            if (is_handed_on and attribute in _FOR_THE_HOST) or is_unused:
                continue
            if CODE in node.through_parameters(uses).variables:
                yield (
                    node,
                    f"$(code) is a folder on a job's host, so the {attribute.name} of {node.name} cannot use it; "
                    "use it in a job's command, env, envfile, workdir, shell or mount",
                )


def _watches_whole_path(node: Node) -> bool:
    return node.kind is Kind.FILEWATCH and node.text(attr.PROGNAME).startswith(("/", "~", "$HOME"))


def idle_mounts(written: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each node that sets a `mount` which no job with an `image` inherits."""
    mounting = [node for node in written if node.has(attr.MOUNT)]
    used = {above for node in mounting if node.is_job and node.has(attr.IMAGE) for above in node.lineage()}
    for node in mounting:
        setting = node.inherited[attr.MOUNT.name]
        if node not in used and setting.depth >= 0 and not (node.parent and node.parent.setting(attr.MOUNT) is setting):
            yield node, "<mount> has no meaning without an <image>; add one, or remove it"
