"""Start windows, cycles and lateness. A time is a number of minutes since New Day."""

import re

from wloadctl.importers.controlm.day_lists import RUNDATE, add_days
from wloadctl.importers.controlm.export import Entry, number
from wloadctl.importers.controlm.logic import ALWAYS, all_of, any_of
from wloadctl.importers.controlm.node import Node, Result
from wloadctl.importers.text import Untranslatable

DAY = 24 * 60
_UNITS = {"": 1, "M": 1, "H": 60, "D": DAY}


def minutes_of(text: str) -> int | None:
    """Returns the minutes since midnight of hhmm or hh:mm, or None if it is neither."""
    found = re.fullmatch(r"([01]?[0-9]|2[0-3]|24(?=:?00)):?([0-5][0-9])", text)
    return (int(found[1]) * 60 + int(found[2])) % DAY if found else None


def interval(text: str) -> int:
    """Returns the minutes of an interval such as 00010M or +2H."""
    if not (found := re.fullmatch(r"\+?([0-9]{1,5})([MHD]?)", text.strip().upper() or "0")):
        raise Untranslatable(f"the interval {text} is not a number with M, H or D")
    return min(int(found[1]) * _UNITS[found[2]], 99 * DAY)


def cycle_type(entry: Entry) -> str:
    written = re.sub(r"[\W_]", "", entry.take("CYCLIC_TYPE").upper())
    return {"": "C", "INTERVAL": "C", "SPECIFICTIMES": "S", "INTERVALSEQUENCE": "V"}.get(written, written)


class Clock:
    def __init__(self, new_day: int) -> None:
        self.new_day = new_day  # in minutes since midnight

    def text(self, time: int, colon: str = ":") -> str:
        hour, minute = divmod((self.new_day + time) % DAY, 60)
        return f"{hour:02}{colon}{minute:02}"

    def time(self, text: str, attribute: str) -> int:
        if (minutes := minutes_of(text)) is None:
            raise Untranslatable(f'{attribute}="{text}" is not a time written as hhmm')
        return (minutes - self.new_day) % DAY

    def limits(self, entry: Entry) -> tuple[int, int]:
        """Returns TIMEFROM and TIMETO. If they span New Day, the second is more than a day."""
        first, last = entry.take("TIMEFROM"), entry.take("TIMETO")
        start = self.time(first, "TIMEFROM") if first else 0
        end = (self.time(last, "TIMETO") or DAY) if last not in ("", ">") else DAY
        return start, end + DAY * (end < start)

    def has_reached(self, time: int) -> str:
        """Returns the test that the clock has reached this time of the run's order date."""
        days, minutes = divmod(self.new_day + time, DAY)
        date = f"$({add_days(RUNDATE, days)})" if days else RUNDATE
        return f"systime('yyyymmddhhmi') >= '{date}{minutes // 60:02}{minutes % 60:02}'"

    def carry(self, node: Node) -> None:
        end = self._window(node)
        entry = node.entry
        pause, reruns, kind = (
            interval(entry.take("INTERVAL")),
            number(entry.take("MAXRERUN"), "MAXRERUN"),
            cycle_type(entry),
        )
        measured_from, gaps = entry.take("IND_CYCLIC").upper(), entry.take("CYCLIC_INTERVAL_SEQUENCE")
        for name in ("CYCLIC_TIMES_SEQUENCE", "CYCLIC_TOLERANCE"):
            entry.take(name)  # they mean nothing without set times
        self._lateness(node)
        if not entry.flag("CYCLIC"):
            if node.stops and node.set_time:
                node.note("SPCYC is not carried, so the job runs at each of its times")
            if reruns and not node.draft.fields.keys() & {"maxnum", "maxreschedule"}:
                node.note(f"MAXRERUN={reruns} makes no retry without a RERUN action; for retries, write maxnum")
            return
        if kind not in ("C", "V"):
            raise Untranslatable(
                f'a cycle of the type {kind} with the times "{entry.take("CYCLIC_TIMES_SEQUENCE")}" has no counterpart'
            )
        if used_up := node.used_up:
            advice = "to repeat it with what adds that, put them in a group with a cyclecount"
            node.note(f"it is cyclic and uses up {used_up[0]}, so here it runs once; {advice}")
            return
        fields = {"cyclecount": str(reruns + 1 if reruns else 0), "cycleinterval": f"{pause}m"}
        if kind == "V":
            pauses = [interval(each) for each in gaps.split(",")]
            pause, width = max(pauses), len(str(max(pauses)))
            table = "".join(f"{each:0{width}}" for each in pauses)
            fields["cyclecount"] = str(min(len(pauses), reruns or len(pauses)) + 1)
            fields["cycleinterval"] = f"$(substr('{table}', {width} * ($(cycle) - 1), {width}))m"
            node.note(f"the gaps {gaps} are taken to be used once, and only while the longest still fits in the day")
        if reruns:
            node.note(f"MAXRERUN={reruns} is taken to allow {reruns + 1} passes")
        if not measured_from.startswith("E"):
            node.note("its interval now counts from the end of a pass, and not from the start")
        goes_on = node.draft.fields.get("ignoreerr") == str(ALWAYS)
        if not goes_on and not any(each.result is Result.NOT_OK for each in node.stops):
            node.note("a pass that fails now ends its cycle; to go on after one, write ignoreerr")
        if entry.take("TIMETO") == ">":
            node.note("its cycle now ends at New Day")
        is_late = self.has_reached(end - pause)
        stops = [
            ALWAYS if each.result is Result.OK else each.test for each in node.stops if each.result is not Result.NOT_OK
        ]
        node.draft.fields |= fields | {"cyclebreak": str(any_of(*stops, is_late))}

    def _window(self, node: Node) -> int:
        """Carries TIMEFROM and TIMETO. Returns the last time at which the node may start."""
        start, end = self.limits(node.entry)
        if start:
            node.draft.fields["notbefore"] = self.text(start)
        if end == DAY:
            return end
        spans_new_day = end > DAY
        node.draft.fields["until"] = f"{end}m" if spans_new_day else self.text(end + (end == start))
        # `until` fails only a node that is waiting, so one whose turn comes too late is made to wait.
        opens, closes = self.text(start if spans_new_day else 0, ""), self.text(end, "")
        tests = (ALWAYS if opens == "0000" else f"systime('hhmi') >= '{opens}'"), f"systime('hhmi') <= '{closes}'"
        node.window = all_of(*tests) if opens <= closes else any_of(*tests)
        return end

    def _lateness(self, node: Node) -> None:
        """Has a SHOUT for lateness raise the `late` alert. Its message and addressee remain to be noted."""
        for shout in (each for each in node.entry.children if each.tag == "SHOUT"):
            when, time = shout.take("WHEN").upper(), shout.take("TIME")
            if when == "LATETIME" and (minutes := minutes_of(time)) is not None:
                field, value = "deadline", self.text(minutes - self.new_day)
            elif when == "EXECTIME" and node.is_process and re.fullmatch(r">[0-9]{1,3}", time):
                field, value = "warnafter", f"{int(time[1:])}m"
            else:
                continue
            if field not in node.draft.fields:
                node.draft.fields[field] = value
                node.entry.children = [each for each in node.entry.children if each is not shout]
                node.note(f"{shout} is now its {field}, whose alert goes to the [notify] channels", shout.line)
