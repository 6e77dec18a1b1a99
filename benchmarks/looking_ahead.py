"""How long a rehearsal takes, and what the queue orders gain."""

from dataclasses import replace
from random import Random
from statistics import mean

from benchmarks.measuring import COMMAND, Figure, installation, medians
from tests.markup import job, parallel
from wloadctl.config.model import Config
from wloadctl.engine import Order, Queue, Scenario, Script, Selector, Simulation, Snapshot, StartRun
from wloadctl.home import Home
from wloadctl.operations.context import AppContext
from wloadctl.plan.reader import read_plan

GRAPHS, SLOTS = 50, 8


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
