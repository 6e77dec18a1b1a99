"""Random plans that use every kind of node and attribute, with their own account of what must come before what."""

from dataclasses import dataclass, field

from tests.markup import job, plan, serial, tag

CONFIG = """
[vars]
mine = "of the run"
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
[secret.KEY]
command = "fetch"
plans = ["plan"]
[jobtype.task]
command = "task {progname}"
maxnum = 2
"""
SLOTS = {"default": 3, "narrow": 1, "long": 2, "one": 1, "two": 2}
CHILD = serial("inner", job("inner1", ostr="a"), job("inner2", maxnum=2, errdelay=1))
TURN = "varname=turn,varvalue=$(strlen('$(turn)x'))"
OWN = "<jobdesc>$(own)</jobdesc>"  # so that an instance reads its parameter


def written_name(name):
    """A node's name as the plan has it, without that of its instance or the items of its copy."""
    return name.partition("[")[0].rpartition(".")[2]


@dataclass
class Generator:
    """With `timeless`, it leaves out all whose result may rightly depend on when things happen."""

    random: object
    timeless: bool
    has_code: bool = False
    has_approvals: bool = False
    count: int = 0
    modules: dict = field(default_factory=dict)
    needs: dict = field(default_factory=dict)  # by name, with those of its ancestors
    awaits: dict = field(default_factory=dict)  # by name: what need only have ended, because of its `runif`
    makers: list = field(default_factory=list)  # jobs whose outputs a later node may fan out over
    fanned: int = 0  # how many fan-outs the node that is being written is in
    instances: int = 0  # and how many instances
    unsure: int = 0  # and how many nodes that may be passed over, or that run after failures
    gates: set = field(default_factory=set)  # the nodes with `autorun` N that every run has to stop at
    guards: set = field(default_factory=set)  # the nodes with `approvers`
    sure_guards: set = field(default_factory=set)  # those that nothing in the plan can pass over
    around: tuple = ()  # the guards that the node which is being written is in
    guarded_by: dict = field(default_factory=dict)  # by name
    either: dict = field(default_factory=dict)  # by name: the needs of which one must have run and passed
    lists: dict = field(default_factory=dict)  # by the name of a fan-out: the job that gives its items
    picky: set = field(default_factory=set)  # fan-outs whose condition lets only the second copy run
    caps: dict = field(default_factory=dict)  # by name: (group, most) pairs
    repeats: set = field(default_factory=set)  # names inside a loop or a gang
    images: dict = field(default_factory=dict)  # by name
    finished: list = field(default_factory=list)  # nodes that are wholly written, so leaning on them makes no cycle

    def chance(self, probability):
        return self.random.random() < probability

    def plan(self):
        root = self.node(0, set(), (), False, kind=self.random.choice(["serial", "parallel"]))[1]
        settings = {"maxruns": self.random.choice([1, 2]), "code": "scripts" * self.has_code}
        return plan("plan", root, {"turn": "0", "go": "N", "mark": "first"}, **settings)

    def node(self, depth, needs, caps, repeats, kind=None, before=frozenset(), **attributes):
        """`needs` are those of its ancestors, and `before` the siblings that it comes after."""
        pick, chance = self.random.choice, self.chance
        self.count += 1
        name, timely = f"n{self.count}", not self.timeless
        groups = ["serial", "parallel", "parallel", "try", "include"] if depth < 3 and self.count < 25 else []
        others = ["nulljob", "modivarv", "flow", "filewatch", "sendevent", "recvevent", "task"]
        kind = kind or pick([*groups, *groups, *["sh"] * 12, *others])
        candidates = [each for each in self.finished if timely or each not in self.repeats]
        if kind not in ("catch", "finally") and candidates and chance(0.15):
            attributes["lean"] = pick(candidates)
            before = before | {attributes["lean"]}
        if kind not in ("catch", "finally") and not before and len(candidates) > 1 and chance(0.1):
            before = self.either[name] = self.awaits[name] = set(self.random.sample(candidates, 2))
            attributes |= {"lean": ",".join(sorted(before)), "runif": "any-passed"}
        elif before and chance(0.15):
            attributes["runif"] = pick(["any-passed", "any-failed", "always"])
            self.awaits[name] = before
        else:
            needs = needs | before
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
            ("autorun", ["N"], 0.05),
            ("until", [40, 200], 0.08 * timely),
            ("deadline", [30, 300], 0.05),
            ("notbefore", [20, 70], 0.05),
            ("warnafter", [10], 0.1 * (kind in ("sh", "serial"))),
        ):
            attributes |= {key: pick(choices)} if chance(probability) else {}
        if kind in ("sh", "task", "serial", "parallel", "try", "include"):
            attributes |= self.job_attributes(depth)
        if kind == "parallel" and timely and chance(0.3):
            attributes["restartall"], repeats = "Y", True
        fan_out = self.fan_out(kind, needs) if depth else {}
        if fan_out and "condition" not in attributes and chance(0.3):
            attributes["condition"] = "$(split) == 2" if "splitcount" in fan_out else "$(item) not in ('x', 'a')"
            self.picky.add(name)
        self.lists |= {name: fan_out["foreach"].split("'")[1]} if "allowempty" in fan_out else {}
        is_instance = kind == "include" and chance(0.5)
        is_unsure = kind in ("catch", "finally") or bool(attributes.keys() & {"condition", "runif", "until"})
        self.fanned += bool(fan_out)
        self.instances += is_instance
        self.unsure += is_unsure
        if "autorun" in attributes and not (self.fanned or self.instances or self.unsure):
            self.gates.add(name)
        around = self.around
        if self.has_approvals and self.count % 4 == len(kind) % 4:
            attributes["approvers"], self.around = "@checkers", (*around, name)
            self.guards.add(name)
            self.sure_guards |= set() if self.fanned or self.instances or self.unsure else {name}
        self.guarded_by[name] = self.around
        if (fan_out or kind in ("parallel", "serial")) and chance(0.25):
            attributes["maxparallel"] = pick([1, 2])
            caps = caps if self.fanned else (*caps, (name, attributes["maxparallel"]))
        self.needs[name], self.caps[name] = needs, caps
        self.repeats |= {name} if repeats else set()
        outside = len(self.finished)
        children = self.children(kind, depth + 1, needs, caps, repeats)
        self.around = around
        if kind == "include":
            self.modules[f"{name}.xml"], attributes["progname"] = children.pop(), f"{name}.xml"
        if is_instance:
            attributes["para"] = "own=1"
            self.modules[f"{name}.xml"] = self.modules[f"{name}.xml"].replace("</name>", "</name>" + OWN, 1)
        attributes |= self.leaf_attributes(kind)
        if kind == "sh" and self.count % 3 == 0:
            self.images[name] = attributes["image"] = f"image-of-{name}"
            attributes["mount"] = "data/$(rundate):/data"
        if kind == "task":
            attributes["env"] = "KEY=$(secret('KEY'))"
        if fan_out or is_instance:
            del self.finished[outside:]  # from outside, those nodes have other names
        self.fanned -= bool(fan_out)
        self.instances -= is_instance
        self.unsure -= is_unsure
        self.finished.append(name)
        self.makers += [name] if kind == "sh" else []
        return name, tag(kind, name, *children, **attributes | fan_out)

    def fan_out(self, kind, needs):
        if kind not in ("sh", "flow", "serial", "parallel", "try", "include") or self.fanned > 1:
            return {}
        makers = [name for name in self.makers if name in needs and (name not in self.repeats or not self.timeless)]
        if makers and self.chance(0.3):
            items = f"$(outputs('{self.random.choice(makers)}', 'item'))"
            return {"foreach": items, "allowempty": self.random.choice("YN")}
        return self.random.choice(
            [{}] * 12 + [{"splitcount": 2}, {"foreach": "x,y" if self.timeless else "x,$(turn)y"}]
        )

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
        pick, is_inside = self.random.choice, self.fanned or self.instances
        return {
            "sh": {"progname": "work $(turn)", "env": "MINE=$(mine)"},
            "task": {"progname": "$(code)/work" if self.has_code else "work"},
            "modivarv": {"para": "varname=mine,varvalue=$(job)" if is_inside else TURN},
            "flow": {"progname": "child"},
            "filewatch": {"progname": pick(["early", "late"]), "settle": pick([0, 5, ""])},
            "sendevent": {"progname": "sent"},
            "recvevent": {"progname": "sent"},
        }.get(kind, {})

    def watermark(self, maker):
        """Stores what a job gave by way of another variable. In a copy or an instance it sets one of their own."""
        if self.fanned or self.instances:
            return [tag("modivarv", f"{maker}_mine", para="varname=mine,varvalue=$(job)")]
        if self.unsure or maker in self.repeats:
            return []
        return [
            tag("modivarv", para=f"varname=seen_{maker},varvalue=$(output('{maker}', 'mark', ''))"),
            tag("modivarv", para=f"varname=mark,varvalue=$(seen_{maker})"),
        ]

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
            name, xml = self.node(depth, needs, caps, repeats, None, before, **({"async_": "Y"} if is_async else {}))
            written.append(xml)
            if kind == "serial" and not is_async and name in self.makers and self.chance(0.3):
                written += self.watermark(name)
            if not is_async and "<runif>any-passed" in xml.partition("\n")[0]:
                before = set()
            if kind != "parallel":
                before, unawaited = (before, unawaited | {name}) if is_async else (before | {name}, unawaited)
        if kind == "try":
            for handler in ("catch", "finally"):
                if self.chance(0.6):
                    written.append(self.node(depth, needs, caps, repeats, handler)[1])
        return written
