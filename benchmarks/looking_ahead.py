"""How long a rehearsal takes, and what the queue orders gain."""

import time
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean, median

import wloadctl
from benchmarks.measuring import COMMAND, Figure, installation, medians, ratio_figure, true_jobs
from tests.markup import job, parallel
from wloadctl.config.model import Config
from wloadctl.engine import Order, Queue, Scenario, Script, Selector, Simulation, Snapshot, StartRun
from wloadctl.home import Home
from wloadctl.operations.context import AppContext
from wloadctl.plan.reader import read_plan

GRAPHS, SLOTS = 50, 8
ESTATE = Path(__file__).parents[1] / "plans/estate"


def graph(random, count):
    """Jobs of very uneven length, each needing up to two of those shortly before it. Returns the lower bound too."""
    seconds, finish, jobs = {}, {}, []
    for number in range(count):
        name, earlier = f"j{number}", list(seconds)[-30:]
        needs = random.sample(earlier, min(random.choice([0, 1, 1, 2]), len(earlier)))
        seconds[name] = random.lognormvariate(4, 1.2)
        finish[name] = seconds[name] + max((finish[need] for need in needs), default=0)
        jobs.append(job(name, lean=",".join(needs)))
    return parallel("root", *jobs), seconds, max(*finish.values(), sum(seconds.values()) / SLOTS)


def orders():
    excess = {order: [] for order in (Order.PRIORITY, Order.SHORTEST, Order.CRITICAL_PATH)}
    with installation() as wl:
        context = AppContext(Home(str(wl.home)), Config(), is_owner=True)
        for seed in range(GRAPHS):
            random = Random(seed)
            xml, seconds, bound = graph(random, random.randint(50, 300))
            plan = read_plan(str(wl.write("plan.xml", xml)), {})
            usual = {name: each * random.uniform(0.8, 1.2) for name, each in seconds.items()}
            context.store.durations = lambda _, usual=usual: usual
            durations = Script({Selector(name): each for name, each in seconds.items()})
            for order, found in excess.items():
                queued = replace(context.site, queues={"default": Queue(SLOTS, order)})
                simulation = Simulation(queued, context.store, Snapshot(), 1e9, Scenario(durations))
                run = simulation.apply(StartRun("plan", plan))
                simulation.play()
                found.append((run.record.ended_at - 1e9) / bound - 1)
    result = ", ".join(f"`{order}` {mean(found):.0%}" for order, found in excess.items())
    yield Figure(f"Mean length above the lower bound, {GRAPHS} generated graphs", result)


def simulate():
    with installation() as wl:
        wl.load(graph(Random(0), 1000)[0])
        (seconds,) = medians(5, (wl, COMMAND, "simulate", "plan"))
    yield Figure("`simulate` of 1,000 jobs", f"{seconds:.1f} s", "a second or so", seconds < 1.5)


def month():
    """Times the command, and also the function, whose ratio is higher since it has no start to share."""

    def seconds(target, **arguments):
        began = time.perf_counter()
        wloadctl.simulate(target, home=wl.home, **arguments)
        return time.perf_counter() - began

    first, last, file = "2027-01-02", "2027-02-01", "inbox/north.csv=06:00"
    with installation() as wl:
        words = "simulate", ESTATE, "--from", first, "--to", last, "--file", file
        runs = wl.json(*words)["runs"]
        jobs = sum(node["type"] == "sh" for run in runs for node in run["nodes"])
        chain = wl.write("chain.xml", true_jobs(jobs, wide=False))
        commands = medians(9, (wl, COMMAND, *words), (wl, COMMAND, "simulate", chain))
        pairs = [(seconds(ESTATE, first=first, last=last, files=[file]), seconds(chain)) for _ in range(9)]
    yield ratio_figure(
        f"`simulate` of a month of plans/estate: {len(runs)} runs, {jobs} jobs", *commands, "one chain's", 3
    )
    month, alone = map(median, zip(*pairs, strict=True))
    yield Figure("The same in a running Python", f"{month:.2f} s, {month / alone:.1f} times one chain's {alone:.2f} s")
