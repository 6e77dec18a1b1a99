"""Random plans that use every kind of node and attribute, with their own account of what must come before what."""

from dataclasses import dataclass, field

from tests.markup import job, plan, serial, tag

CONFIG = """
[queue.default]
slots = 3
[queue.narrow]
slots = 1
order = "fifo"
[queue.long]
slots = 2
order = "critical-path"
[agent.one]
kind = "local"
slots = 1
[agent.two]
kind = "local"
slots = 2
[agent.pool]
kind = "pool"
members = ["one", "two"]
[jobtype.task]
command = "task {progname}"
maxnum = 2
"""
SLOTS = {"default": 3, "narrow": 1, "long": 2, "one": 1, "two": 2}
CHILD = serial("inner", job("inner1", ostr="a"), job("inner2", maxnum=2, errdelay=1))


@dataclass
class Generator:
    """With `timeless`, it leaves out all whose result may rightly depend on when things happen."""

    random: object
    timeless: bool
    count: int = 0
    modules: dict = field(default_factory=dict)
    needs: dict = field(default_factory=dict)  # by name, with those of its ancestors
    caps: dict = field(default_factory=dict)  # by name: (group, most) pairs
    repeats: set = field(default_factory=set)  # names inside a loop or a gang
    finished: list = field(default_factory=list)  # nodes that are wholly written, so leaning on them makes no cycle

    def chance(self, probability):
        return self.random.random() < probability

    def plan(self):
        root = self.node(0, set(), (), False, kind=self.random.choice(["serial", "parallel"]))[1]
        return plan("plan", root, {"turn": "0", "go": "N"}, maxruns=self.random.choice([1, 2]))

    def node(self, depth, needs, caps, repeats, kind=None, **attributes):
        pick, chance = self.random.choice, self.chance
        self.count += 1
        name, timely = f"n{self.count}", not self.timeless
        groups = ["serial", "parallel", "parallel", "try", "include"] if depth < 3 and self.count < 25 else []
        others = ["nulljob", "modivarv", "flow", "filewatch", "sendevent", "recvevent", "task"]
        kind = kind or pick([*groups, *groups, *["sh"] * 12, *others])
        candidates = [each for each in self.finished if timely or each not in self.repeats]
        if kind not in ("catch", "finally") and candidates and chance(0.15):
            attributes["lean"] = pick(candidates)
            needs = needs | {attributes["lean"]}
        if chance(0.1):
            attributes |= {"cyclecount": pick([2, 3]), "cycleinterval": pick([0, 7])}
            attributes |= {"cyclebreak": "$(cycle) == 2"} if chance(0.3) else {}
            repeats = True
        if depth and chance(0.12):
            tests = ["1 == 2", "$(runid) > 0", "if($(go) == 'Y') CTL_DOIT else CTL_WAIT"]
            tests += ["if(systime('mi') >= 3) CTL_DOIT else CTL_WAIT"] if timely else []
            attributes["condition"] = pick(tests)
        for key, choices, probability in (
            ("ignoreerr", ["Y", "$(runid) == 1", "N"], 0.2),
            ("autorun", ["N"], 0.03),
            ("until", [40, 200], 0.08 * timely),
            ("deadline", [30, 300], 0.05),
        ):
            attributes |= {key: pick(choices)} if chance(probability) else {}
        if kind in ("sh", "task", "serial", "parallel", "try", "include"):
            attributes |= self.job_attributes(depth)
        if kind == "parallel" and timely and chance(0.3):
            attributes["restartall"], repeats = "Y", True
        if kind in ("parallel", "serial") and chance(0.25):
            attributes["maxparallel"] = pick([1, 2])
            caps = (*caps, (name, attributes["maxparallel"]))
        self.needs[name], self.caps[name] = needs, caps
        self.repeats |= {name} if repeats else set()
        children = self.children(kind, depth + 1, needs, caps, repeats)
        if kind == "include":
            self.modules[f"{name}.xml"], attributes["progname"] = children.pop(), f"{name}.xml"
        attributes |= self.leaf_attributes(kind)
        self.finished.append(name)
        return name, tag(kind, name, *children, **attributes)

    def job_attributes(self, depth):
        pick = self.random.choice
        if not depth:
            return {"errdelay": pick([0, 5]), "reschedulev": 75, "warnningv": 4, "failedv": 9, "maxreschedule": 2}
        choices = {
            "maxnum": [1, 2, 3, 0],
            "errdelay": [0, 3, "backoff(2, 9)"],
            "ostr": ["a", "b", "a,b"],
            "agentid": ["one", "two", "pool"],
            "priority": [-1, 5],
            "idempotent": ["Y"],
            **({} if self.timeless else {"timeout": [12, 25]}),
        }
        attributes = {key: pick(values) for key, values in choices.items() if self.chance(0.2)}
        if self.chance(0.25):
            attributes["queue"], attributes["virresource"] = pick([("narrow", 1), ("long", 2), ("default", 3)])
        return attributes

    def leaf_attributes(self, kind):
        pick = self.random.choice
        split = pick([{}] * 8 + [{"splitcount": 2}, {"foreach": "x,$(turn)y"}])
        return {
            "sh": {"progname": "work $(turn)", **split},
            "task": {"progname": "work"},
            "modivarv": {"para": "varname=turn,varvalue=$(strlen('$(turn)x'))"},
            "flow": {"progname": "child"},
            "filewatch": {"progname": pick(["early", "late"]), "settle": pick([0, 5])},
            "sendevent": {"progname": "sent"},
            "recvevent": {"progname": "sent"},
        }.get(kind, {})

    def children(self, kind, depth, needs, caps, repeats):
        if kind == "include":
            return [self.node(depth, needs, caps, repeats)[1]]
        if kind not in ("serial", "parallel", "try", "catch", "finally"):
            return []
        written, before, unawaited = [], set(), set()
        for _ in range(self.random.randint(1, 2 if kind in ("catch", "finally") else 4)):
            if unawaited and self.chance(0.5):
                before, unawaited = before | unawaited, set()
                written.append("<wait/>")
            is_async = kind != "parallel" and self.chance(0.2)
            name, xml = self.node(depth, needs | before, caps, repeats, **({"async_": "Y"} if is_async else {}))
            written.append(xml)
            if kind != "parallel":
                (unawaited if is_async else before).add(name)
        for handler in ("catch", "finally") if kind == "try" else ():
            written += [self.node(depth, needs, caps, repeats, handler)[1]] if self.chance(0.6) else []
        return written
