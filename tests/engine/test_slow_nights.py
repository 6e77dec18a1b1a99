"""`why --slow` on generated nights, each with one planted delay."""

from contextlib import closing
from random import Random

from tests.engine.stage import Does, Stage, gives
from tests.markup import job, parallel, serial
from wloadctl.cli.past import slowness_lines
from wloadctl.engine.analysis.critical import critical_path

USUAL_NIGHTS = 4
NOISE = 0.08  # by which any job's duration varies, either way


class Nights(Stage):
    """Branches, conditions and fan-outs in a small queue. A copy's name holds the date, or is new each night."""

    def __init__(self, folder, seed):
        self.random = random = Random(seed)
        super().__init__(folder, f"[queue.default]\nslots = {random.choice([2, 3, 8, 8])}")
        self.usual, self.sizes, self.delay = {}, {}, {}
        self.load(serial("root", *(self.node(2) for _ in range(random.randint(2, 3)))))

    def node(self, depth):
        random, name = self.random, f"n{len(self.usual)}"
        self.usual[name] = random.uniform(20, 400)
        kind = random.choice(["job", "job", "fan-out", "skipped", *["serial", "parallel", "parallel"] * depth])
        if kind == "fan-out":
            self.sizes[name] = random.random() < 0.6, [random.uniform(0.2, 1.5) for _ in range(random.randint(2, 6))]
            return serial(f"{name}_all", job(f"{name}_list"), job(name, foreach=f"$(outputs('{name}_list', 'x'))"))
        if kind in ("job", "skipped"):
            return job(name, **{"condition": "1 == 2"} if kind == "skipped" else {})
        return {"serial": serial, "parallel": parallel}[kind](
            name, *(self.node(depth - 1) for _ in range(random.randint(2, 3)))
        )

    def does(self, attempt):
        name, _, item = attempt.node.removesuffix("]").partition("[")
        if name.endswith("_list"):
            is_dated, sizes = self.sizes[name.removesuffix("_list")]
            label = f"202612{attempt.run:02}" if is_dated else "abcdefgh"[attempt.run]
            return gives(*(f"x={'uvwxyz'[index]}_{label}" for index in range(len(sizes))))
        seconds = self.usual[name] * (self.sizes[name][1]["uvwxyz".index(item[0])] if item else 1)
        return Does(seconds=seconds * self.random.uniform(1 - NOISE, 1 + NOISE) + self.delay.get((name, item[:1]), 0))

    def night(self):
        start = self.now
        number = self.trigger(date=f"202612{self.world.last_number + 1:02}")
        return number, self.play().now - start


def planted_and_blamed(folder, seed):
    """Returns nothing if the delay fell in spare time, and so did not make the night slow."""
    with closing(Nights(folder, seed)) as site:
        usual = max(site.night()[1] for _ in range(USUAL_NIGHTS))
        if not (
            workers := sorted(
                {(it.partition("[")[0], it.partition("[")[2][:1]) for it in site.started if "_list" not in it}
            )
        ):
            return None
        site.delay[victim := site.random.choice(workers)] = usual * site.random.uniform(0.2, 0.8)
        number, seconds = site.night()
        first = next(
            (line.split()[-1] for line in slowness_lines(site.report("why_slow", run=str(number))) if "  +" in line), ""
        )
        return (victim, (first.partition("[")[0], first.partition("[")[2][:1])) if seconds > 1.1 * usual else None


def test_the_planted_delay_is_named_first_on_95_of_100_nights(tmp_path):
    nights = filter(None, (planted_and_blamed(tmp_path / str(seed), seed) for seed in range(1000)))
    judged = [next(nights) for _ in range(100)]
    assert sum(planted == blamed for planted, blamed in judged) >= 95


def lines(stage, *scripts):
    for date, script in enumerate(scripts, 1):
        stage.script |= {name: Does(seconds=each) if isinstance(each, int) else each for name, each in script.items()}
        number = stage.trigger(date=f"2026120{date}")
        stage.play()
    return list(slowness_lines(stage.report("why_slow", run=str(number))))


def test_a_job_off_the_usual_path_is_charged_only_beyond_its_spare_time(stage):
    stage.load(serial("root", parallel("both", job("long"), job("short")), job("after")))
    said = lines(stage, {"long": 1000, "short": 100, "after": 100}, {"short": 1050, "after": 300})
    assert [line.split() for line in said if "  +" in line] == [["+3m", "20s", "after"], ["+50s", "short"]]
    assert said[-2:] == ["The critical path is short, after.", "It is usually long, after."]


def test_more_copies_than_usual_are_no_single_copys_fault(stage):
    stage.load(serial("root", job("list"), job("load", foreach="$(outputs('list', 'x'))", maxparallel=1)))
    said = lines(stage, {"list": gives("x=a", "x=b")}, {"list": gives(*(f"x={each}" for each in "cdefgh"))})
    assert [line for line in said if "  +" in line] == ["  +40s  its path of 7 steps is longer than the usual one"]


def test_a_job_that_keeps_a_slot_from_the_path_is_named_though_it_is_not_on_it(stage_with):
    stage = stage_with("[queue.default]\nslots = 2")
    stage.load(parallel("root", job("hog"), job("load", splitcount=10)))
    said = lines(stage, {"hog": 10}, {"hog": 75})
    assert said[1].split() == ["+30s", "hog"]
    assert "kept that waiting for a slot" in said[4]


def test_a_job_is_named_though_a_condition_skips_the_next(stage):
    stage.load(serial("root", job("slow"), job("monthly", condition="1 == 2"), job("last")))
    assert lines(stage, {"slow": 10}, {"slow": 50})[1].split() == ["+40s", "slow"]


def test_the_path_leads_through_a_node_that_was_skipped(stage):
    stage.load(serial("root", job("slow"), job("monthly"), job("last")))
    number = stage.trigger()
    stage.ask("skip", number, "monthly").ask("hold", number, "last").play(600)  # so no handover of a slot links the two
    stage.ask("release", number, "last").play()
    run = stage.world.find(number)
    assert [node.name for node in critical_path(run)] == ["slow", "last"]
