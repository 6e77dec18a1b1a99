"""What the boxes of a picture say, and where they lead: for the nodes of a plan or a run, and for plans."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from unicodedata import east_asian_width

from wloadctl.contract.graph import GraphJson
from wloadctl.contract.overview import OverviewJson
from wloadctl.contract.picture import BoxJson, PictureJson
from wloadctl.contract.plans import ListedPlanJson
from wloadctl.contract.states import RUN_ACTIVE
from wloadctl.contract.timeline import BranchJson
from wloadctl.times import took
from wloadctl.web.layout import Arrow, Layout, Size, lay_out
from wloadctl.web.links import url
from wloadctl.web.rendering import View, as_of_a_run, day, in_order, shown_state
from wloadctl.wording import counted

MOST_CHARACTERS = 44  # of a label. The whole of it is in the box's hint.
MOST_WITH_NOTES = 40  # in a picture of more boxes, a job takes one line
_NOTE_WIDTH = 116  # it is the same whatever the state, so that no box moves as the run goes on
_PLAN_NOTE_WIDTH = 132  # likewise, for a state and a date


class Box(NamedTuple):
    name: str
    kind: str  # job, group, folded or gap
    label: str
    note: str
    state: str
    hint: str
    address: str
    parent: int | None = None
    toggle: str | None = None  # the address at which it is folded, or unfolded
    relation: str = ""  # to the chosen node: chosen, upstream, downstream or apart
    stays: bool = False  # its address is another view of the same page


class Line(NamedTuple):
    arrow: Arrow
    kind: str
    hint: str


class Shape(NamedTuple):
    """The choices that would move every box. An open page keeps those that it began with, whatever grows in it."""

    is_downwards: bool
    is_roomy: bool
    percent: int  # of its full size

    def __str__(self) -> str:
        return f"{self.is_downwards:d} {self.is_roomy:d} {self.percent}"

    @classmethod
    def read(cls, text: str | None) -> "Shape | None":
        found = re.fullmatch("([01]) ([01]) ([1-9][0-9]{1,2})", text or "")
        return cls(found[1] == "1", found[2] == "1", int(found[3])) if found else None


class Drawing(NamedTuple):
    boxes: list[Box]
    lines: list[Line]
    layout: Layout | None
    shape: Shape | None


async def _drawn(boxes: list[Box], lines: list[Line], sizes: list[Size], view: View, is_roomy: bool) -> Drawing:
    kept = Shape.read(view.shape)
    layout = (
        await lay_out(sizes, [line.arrow for line in lines], kept.is_downwards if kept else None) if boxes else None
    )
    shape = kept or (Shape(layout.is_downwards, is_roomy, int(100 * layout.scale)) if layout else None)
    return Drawing(boxes, lines, layout, shape)


def _short(text: str) -> str:
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"


def _width(text: str) -> int:
    """Estimates a label's width, on the generous side, since the reader's font is not known."""
    widths = (13 if east_asian_width(each) in "WF" else 9.5 if each.isupper() or each in "mw" else 7.1 for each in text)
    return round(sum(widths))


def _note_width(text: str) -> int:
    return round(_width(text) * 0.88)


def _size(box: Box, note_width: int) -> Size:
    frame = 58 if box.toggle else 40
    if box.kind == "group":
        return Size(box.parent, frame + _width(f"{box.label} {box.note}") - 16, 16)
    if box.note:
        return Size(box.parent, frame + max(_width(box.label), note_width), 40)
    return Size(box.parent, frame + _width(box.label), 26)


async def of_nodes(
    picture: PictureJson,
    view: View,
    address_of: Callable[[str], str],
    branches: Mapping[str, BranchJson],
    disabled: Sequence[str] = (),
) -> Drawing:
    """Draws a tree. `branches` has the nodes of a run, and is empty for a plan."""
    chosen = picture["chosen"]["name"] if picture["chosen"] else None
    is_roomy = kept.is_roomy if (kept := Shape.read(view.shape)) else len(picture["boxes"]) <= MOST_WITH_NOTES
    boxes: list[Box] = []
    sizes = []
    for each in picture["boxes"]:
        name, branch = each["name"], branches.get(each["name"])
        if each["left_out"]:
            box = _gap(each, address_of(name) if branches else "#grid", with_states=bool(branches))
        else:
            box = _node(each, branch, name in disabled, is_roomy)._replace(
                address=address_of(name) if name == chosen else view.but(chosen=name),
                stays=name != chosen,
                toggle=view.toggled(name, each["is_open"]) if each["child_count"] else None,
            )
        if chosen:
            is_in_chosen = box.parent is not None and boxes[box.parent].relation in ("chosen", "")
            other = "upstream" if each["is_upstream"] else "downstream" if each["is_downstream"] else "apart"
            box = box._replace(
                relation="chosen" if name == chosen and box.kind != "gap" else "" if is_in_chosen else other
            )
        boxes.append(box)
        title_width = _note_width(box.note) if branch and branch.get("title") else 0
        sizes.append(_size(box, max(title_width, _NOTE_WIDTH if box.kind == "job" else _NOTE_WIDTH + 24)))
    lines = [_need(boxes, (need, needer)) for need, needer in picture["arrows"]]
    return await _drawn(boxes, lines, sizes, view, is_roomy)


def _summary(box: BoxJson, with_states: bool) -> tuple[str, str]:
    """Returns the state that stands out among the jobs of a box, and a few words on them."""
    total = sum(box["counts"].values())
    if not with_states or not total:
        return "pending", counted(total, "job")
    state, count = in_order({str(state): count for state, count in box["counts"].items()})[0]
    return state, f"{count:,} {state}" + (f" of {total:,}" if count < total else "")


def _gap(box: BoxJson, address: str, with_states: bool) -> Box:
    state, words = _summary(box, with_states)
    label = f"{box['left_out']:,} more"
    return Box(box["name"], "gap", label, words, state, f"{label} in {box['name']}: {words}", address, box["parent"])


def _node(box: BoxJson, branch: BranchJson | None, is_disabled: bool, is_roomy: bool) -> Box:
    kind = "group" if box["is_open"] else "folded" if box["child_count"] else "job"
    state = shown_state(branch) if branch else "disabled" if is_disabled else "pending"
    title = branch.get("title", "") if branch else ""
    facts = _work(branch) if branch else f"{box['type']}, disabled" if is_disabled else box["type"]
    note = {
        "group": _short(title) or (facts if is_disabled else box["type"]),
        "folded": _summary(box, branch is not None)[1],
        "job": (_short(title) or facts) if is_roomy else "",
    }[kind]
    details = [title, branch.get("description", ""), branch["reason"]] if branch else []
    hint = ". ".join(filter(None, [f"{box['name']}: {facts}", *details]))
    return Box(box["name"], kind, _short(box["name"]), note, state, hint, "", box["parent"])


def _work(branch: BranchJson) -> str:
    if branch["attempt_count"] > 1:
        return f"{shown_state(branch)} · ran {branch['attempt_count']:,}×"
    return f"{branch['state']} · {took(branch['attempts'][0])}" if branch["attempts"] else branch["state"]


def _need(boxes: Sequence[Box], arrow: Arrow) -> Line:
    need, needer = boxes[arrow[0]], boxes[arrow[1]]
    ends = need.relation, needer.relation
    is_on_the_way = need.relation == "upstream" and needer.relation in ("upstream", "chosen")
    is_on_the_way |= needer.relation == "downstream" and need.relation in ("downstream", "chosen")
    kind = "related" if is_on_the_way else "apart" if "apart" in ends else ""
    return Line(arrow, kind, f"{needer.label} needs {need.label}")


async def of_plans(
    graph: GraphJson,
    plans: Sequence[ListedPlanJson],
    report: OverviewJson,
    activities: Mapping[int, str],
    view: View,
    chosen: str | None,
) -> Drawing:
    """Draws the plans that have links, each with its latest run, and in the looks of any that needs a person."""
    names = list(dict.fromkeys(name for link in graph["links"] for name in (link["from"], link["to"])))
    loaded = {plan["plan"]: plan for plan in plans}
    boxes = [
        _plan(name, loaded.get(name), report, activities)._replace(relation="chosen" * (name == chosen))
        for name in names
    ]
    lines = [
        Line(
            (names.index(link["from"]), names.index(link["to"])),
            "earlier" if link["earlier_dates"] else "",
            f"{link['to']} needs {link['from']}, by {link['kind']} {link['via'] or ''}".rstrip(),
        )
        for link in graph["links"]
    ]
    sizes = [_size(box, max(_note_width(box.note), _PLAN_NOTE_WIDTH)) for box in boxes]
    return await _drawn(boxes, lines, sizes, view, is_roomy=True)


def _plan(name: str, plan: ListedPlanJson | None, report: OverviewJson, activities: Mapping[int, str]) -> Box:
    last = plan["last_run"] if plan else None
    state = shown_state(last) if last else "pending"
    if last and state in RUN_ACTIVE:
        state = activities.get(last["run"], state)
    facts = [f"{state} {day(last['rundate'])}" if last else "never run" if plan else "not available"]
    for trouble, runs in (("stale", report["stale"]), ("failed", report["failed"])):
        numbers = [run["run"] for run in runs if run["plan"] == name]
        if count := len(numbers) + report["more"].get(trouble, {}).get(name, 0):
            is_just_the_last = count == 1 and last is not None and numbers == [last["run"]]
            facts += [f"{count:,} {trouble}"] if not is_just_the_last else [trouble] * (trouble != state)
            state = "failed" if state == "failed" else trouble
    note = " · ".join(facts)
    return Box(name, "job", _short(name), note, as_of_a_run(state), f"{name}: {note}", url("plans", name))
