"""Carries a job's ON blocks: each names an outcome, and what is to be done then.

An action that is not taken here stays in its entry, and so gets a note as a leftover.
"""

import operator
import re
from itertools import groupby

from wloadctl.importers.controlm.clock import interval
from wloadctl.importers.controlm.conditions import add_or_delete
from wloadctl.importers.controlm.export import Entry, number
from wloadctl.importers.controlm.logic import ALWAYS, Test, all_of, any_of
from wloadctl.importers.controlm.node import Node, Outcome, Result, state_in
from wloadctl.importers.controlm.patterns import found_line

_CODES = frozenset(range(256))
_SIGNS = {"EQ": "==", "=": "==", "NE": "!=", "!": "!=", "<>": "!=", "GT": ">", "GE": ">=", "LT": "<", "LE": "<="}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_EXIT_CODE = re.compile(r"COMPSTAT\s*(EQ|NE|[GL][TE]|[<>!=]=?|<>)\s*([0-9]{1,9}|EVEN|ODD)")
_NO_PATTERN = re.compile(r"(?:COMPSTAT|RUNCOUNT|RERUN|FAILCOUNT|NUMBER OF \w+)\s*(?:[<>!=]|(?:EQ|NE|[GL][TE])\b).*|")
# These look like patterns, and name what became of the job: its output was lost, it was never submitted, and so on.
_STATUS = re.compile(r"J(?:LOST|NSUB|NRUN|FAIL|SECU|ABND)|EXERR|FORCE|FLUSH|SNRUN|\$EJ|\*(?:UKNW|REC0|NCT2|TERM)")


class _Block:
    """One ON, with the outcome that it is for. That is None if a plan cannot tell it."""

    def __init__(self, entry: Entry, node: Node, place: int) -> None:
        self.entry, self.label = entry, f"on{place}"
        self.codes: frozenset[int] | None = None
        self.pattern = ""
        self.outcome = self._outcome(entry.take("CODE"), node) if entry.take("STMT") in ("", "*") else None

    @property
    def is_any_end(self) -> bool:
        return set(self.entry.take("CODE")) == {"*"}

    def _outcome(self, code: str, node: Node) -> Outcome | None:
        name, word = node.name, code.upper()
        if word in ("OK", "ENDEDOK"):
            return node.ok
        if word in ("NOTOK", "ENDEDNOTOK"):
            return Outcome(Result.NOT_OK, state_in(name, "failed"))
        if self.is_any_end:
            return Outcome(Result.OTHER, state_in(name, "succeeded", "warning", "forced", "failed"))
        if not node.is_process:
            return None
        if found := _EXIT_CODE.fullmatch(word):
            sign, result = _SIGNS.get(found[1], found[1]), f"getjresult('{name}')"
            modulus, value = (2, int(found[2] == "ODD")) if found[2].isalpha() else (256, int(found[2]))
            self.codes = frozenset(each for each in _CODES if _COMPARISONS[sign](each % modulus, value))
            has_run = ALWAYS if sign in ("==", ">", ">=") and modulus > 2 else f"{result} >= 0"
            return Outcome(Result.OTHER, all_of(has_run, f"{result}{' % 2' * (modulus == 2)} {sign} {value}"))
        if _NO_PATTERN.fullmatch(word) or _STATUS.fullmatch(word):
            return None
        self.pattern = code
        return Outcome(Result.OTHER, f"output('{name}', '{self.label}', 'N')")


class _Actions:
    """Gathers what the ON blocks of one node do to its result."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.successes = {0}
        self.rescheduled: set[int] = set()
        self.ignored: list[Test] = []
        self.fields: dict[str, str] = {}

    def take(self, block: _Block, outcome: Outcome, action: Entry) -> bool:
        """Carries one action. Returns whether it could."""
        node = self.node
        if action.tag == "DOFORCEJOB":
            node.forces.append((block.entry, action, outcome))
            self._scan(block, block.label)
            return False  # not before its target has been found
        verb = action.take("ACTION").upper() if action.tag == "DOACTION" else ""
        if action.tag == "DOCOND":
            add_or_delete(node, action, outcome)
        elif verb == "SPCYC":
            node.stops.append(node.ok if block.is_any_end else outcome)
        elif verb == "OK" and node.is_process:
            self._pass(block, outcome)
        elif verb == "NOTOK" and node.is_process:
            self._fail(block, outcome)
            return True
        else:
            return verb == "RERUN" and node.is_process and self._rerun(block, outcome)
        self._scan(block, block.label)
        return True

    def _scan(self, block: _Block, label: str) -> None:
        if block.pattern and (label, block.pattern) not in self.node.scans:
            self.node.scans.append((label, block.pattern))

    def _pass(self, block: _Block, outcome: Outcome) -> None:
        if block.codes is not None:
            self.successes |= block.codes
        elif outcome.result is not Result.OK:
            self.ignored.append(outcome.test if block.pattern else ALWAYS)

    def _fail(self, block: _Block, outcome: Outcome) -> None:
        if block.pattern:
            self._scan(block, "notok")
            self.fields["failedv"] = found_line("notok")
        elif outcome.result is not Result.NOT_OK:
            self.successes -= _CODES if block.codes is None else block.codes

    def _rerun(self, block: _Block, outcome: Outcome) -> bool:
        entry = self.node.entry
        if not (reruns := number(entry.take("MAXRERUN"), "MAXRERUN")):
            return False
        if outcome.result is Result.NOT_OK:
            self.fields["maxnum"] = str(reruns + 1)
        elif block.pattern:
            self._scan(block, "rerun")
            self.fields |= {"reschedulev": found_line("rerun"), "maxreschedule": str(reruns)}
        elif block.codes:
            self.rescheduled |= block.codes
            self.fields["maxreschedule"] = str(reruns)
        else:
            return False
        self.fields["errdelay"] = f"{interval(entry.take('INTERVAL'))}m"
        return True

    def write(self) -> None:
        node, fields = self.node, self.fields
        if self.rescheduled and fields.setdefault("reschedulev", _ranges(self.rescheduled)).startswith("["):
            node.note("it is rerun for what it prints only, and no longer for an exit code as well")
            self.rescheduled = set()
        if successes := (self.successes - self.rescheduled):
            fields |= {} if successes == {0} else {"successv": _ranges(successes)}
        if 0 not in self.successes | self.rescheduled:
            fields["errorv"] = "0"
        if self.ignored:
            fields["ignoreerr"] = str(any_of(*self.ignored))
        node.draft.fields |= fields


def carry_actions(node: Node) -> None:
    actions = _Actions(node)
    blocks = [_Block(entry, node, place) for place, entry in enumerate(node.entry.take_children("ON"), 1)]
    forgives = any(
        each.tag == "DOACTION" and each.take("ACTION").upper() == "OK" and block.codes is None
        for block in blocks
        if block.outcome
        for each in block.entry.children
    )
    for block in blocks:
        if not (outcome := block.outcome):
            if any(each.tag == "DOCOND" for each in block.entry.children):
                node.note(f"what waits for a condition of {block.entry} now waits for an event", block.entry.line)
            continue
        if outcome.result is Result.NOT_OK and forgives:
            outcome = Outcome(Result.OTHER, state_in(node.name, "failed", "warning"))
        carried = [each for each in block.entry.children if actions.take(block, outcome, each)]
        block.entry.children = [each for each in block.entry.children if each not in carried]
        block.entry.taken_children += carried
    actions.write()


def _ranges(codes: set[int]) -> str:
    runs = ([code for _, code in run] for _, run in groupby(enumerate(sorted(codes)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
