"""From the attributes written on one node to its settings. Like nodes share theirs, which keeps a large plan small."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from wloadctl.errors import Refusal
from wloadctl.expr import NO_USES, Uses
from wloadctl.plan import limits, rules, values
from wloadctl.plan.attributes import ATTRIBUTES, ENTRY_KEYS, kinds_taking
from wloadctl.plan.elements import Element
from wloadctl.plan.fields import Fields
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Shape
from wloadctl.plan.problems import Place
from wloadctl.plan.setting import ITSELF, Parsed, Setting, Settings, merge_entries, read_setting
from wloadctl.plan.tags import GROUPS, Kind


@dataclass(frozen=True)
class Context:
    """What a node takes from its parent."""

    fields: Fields
    inherited: Settings
    parent: Node | None = None
    depth: int = 0
    named: str = ""  # the nearest ancestor that has a name of its own
    prefix: str = ""  # of the names in an instance
    parameters: frozenset[str] = frozenset()  # of the instances around it
    overridden: dict[tuple[object, ...], Settings] = field(default_factory=dict)  # by a child's tag and overrides


class Declarations:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.uses: dict[Uses, Place] = {}  # with the first place of each

    def note(self, uses: Uses, element: Element, context: Context) -> None:
        """Notes what the plan reads. An instance's parameters are no variables of the plan."""
        if uses.variables & context.parameters:
            uses = replace(uses, variables=uses.variables - context.parameters)
        if uses is not NO_USES and uses not in self.uses:
            self.uses[uses] = context.fields.place(element)

    def read(
        self,
        element: Element,
        kind: Kind,
        command: str,
        node: str,
        written: list[tuple[str, Element]],
        context: Context,
    ) -> tuple[Settings, Settings]:
        """The settings that act on the node itself, and those that are inherited."""
        fields, places = context.fields, dict(written)
        if len(written) - len(places) >= limits.MAX_VARIABLES:
            fields.problems.abort(fields.place(element), limits.TOO_MANY_VARIABLES)
        source = node if kind in GROUPS or "foreach" in places or "splitcount" in places else ITSELF
        fixed = self.shape.get(node, ())
        settings: dict[str, Setting[Any]] = {}
        entries: dict[str, list[Setting[Any]]] = {}  # of the attributes that are repeatable
        for name, child in written:
            attribute = ATTRIBUTES[name]
            if kind not in kinds_taking(child.tag):
                advice = f"write <{name}>" if kind in attribute.on else "remove it, or move it to where it acts"
                fields.complain(child, f"<{child.tag}> has no meaning on <{element.tag}>; {advice}")
                continue
            try:
                if name == "name":
                    values.name(child.text)
                    continue
                if name in fixed:
                    parsed = Parsed(attribute.parse(self.shape[node][name]))
                    setting = Setting(attribute, child.text, parsed, source, context.depth)
                else:
                    setting = read_setting(name, kind, child.text, source, context.depth)
            except Refusal as problem:
                fields.complain(child, f"{child.tag}: {problem}")
                continue
            self.note(setting.parsed.uses, child, context)
            settings[name] = setting
            if name in ENTRY_KEYS:
                entries.setdefault(name, []).append(setting)
        for name, several in entries.items():
            if len(several) > 1:
                settings[name] = merge_entries(*several)
        own, overrides, clashes = _sorted(*settings.values())
        for name, message in (
            *_gaps(element.tag, kind, context.parent and context.parent.kind, frozenset(places), command),
            *clashes,
        ):
            fields.complain(places.get(name, element), message)
        return own, overrides


@lru_cache(maxsize=256)
def _sorted(*settings: Setting[Any]) -> tuple[Settings, Settings, list[tuple[str, str]]]:
    own = {each.attribute.name: each for each in settings if not each.attribute.inherited}
    overrides = {each.attribute.name: each for each in settings if each.attribute.inherited}
    return own, overrides, list(rules.clashes(own | overrides))


@lru_cache(maxsize=256)
def _gaps(tag: str, kind: Kind, parent: Kind | None, given: frozenset[str], command: str) -> list[tuple[str, str]]:
    return list(rules.gaps(tag, kind, parent, given, command))
