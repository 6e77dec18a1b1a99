"""A rehearsal gives what the engine gives with a real store, for seeded random plans, scripts and estates."""

from contextlib import closing
from datetime import UTC, datetime
from random import Random
from zlib import crc32

import pytest

import wloadctl
from tests.engine.generator import CHILD, CONFIG, Generator
from tests.engine.stage import MONDAY, Does, Stage, gives
from tests.engine.test_simulation import CHECKER, SEEDS
from tests.markup import job, plan, serial, tag
from wloadctl.engine import SendEvent
from wloadctl.plan import attributes as attr

DAYS = 3
FEWER = SEEDS[: max(len(SEEDS) // 2, 1)]


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


@pytest.mark.parametrize("seed", FEWER)
def test_a_scripted_run_ends_as_the_same_run_would(tmp_path, seed):
    random = Random(seed)
    generator = Generator(random, timeless=True, has_approvals=seed % 2 == 1)
    xml = generator.plan()
    for name, module in {**generator.modules, "site.toml": f'timezone = "UTC"\n{CONFIG}'}.items():
        (tmp_path / name).write_text(module)
    with closing(Stage(tmp_path, CONFIG)) as stage:
        stage.load(CHILD, "child")
        stage.load(xml)
        written = [*stage.world.plan("plan").written, *stage.world.plan("child").written]
        is_called = bool(stage.world.plan("plan").called_plans)
        jobs = [each.name for each in written if each.tag in ("sh", "task") and (is_called or "inner" not in each.name)]
        exits = {name: [*random.choices([0, 0, 0, 1, 4, 9, 75], k=2), 0] for name in jobs}
        gates = [each.name for each in written if each.has(attr.AUTORUN)]
        guards = [each.name for each in written if each.has(attr.APPROVERS)]

        def does(attempt):
            name = stage.world.runs[attempt.run].node(attempt.node).names[0]
            return gives("item=a", "item=b", "mark=sound", code=exits[name][min(attempt.number, 3) - 1])

        stage.does, stage.secrets = does, {"KEY": ["a secret"]}
        stage.files = {"early": MONDAY, "late": MONDAY + 60}
        number = stage.do(SendEvent("sent", "20270104")).trigger(go="Y")
        while run := stage.play().world.runs.get(number):
            node = next(each for each in run.touched() if run[each].held or run[each].awaiting == "approval")
            stage.ask("release", number, node.name) if run[node].held else stage.approve(number, node.name, CHECKER)
        real = stage.result(number)
    rehearsed = wloadctl.simulate(
        tmp_path / "plan.xml",
        config=tmp_path / "site.toml",
        plans=tmp_path / "child.xml",
        at=iso(MONDAY),
        variables={"go": "Y"},
        exits=exits,
        outputs={f"{name}.{key}": each for name in jobs for key, each in (("item", ["a", "b"]), ("mark", "sound"))},
        release=gates,
        approve=guards,
        files={"early": 0, "late": 60},
        events=["sent"],
    )
    assert rehearsed.state == real["state"] and bool(rehearsed.causes) == (real["state"] == "failed")
    assert [(each.name, each.state, [it.exit_code for it in each.attempts]) for each in rehearsed.nodes] == [
        (each["name"], each["state"], [it["exit_code"] for it in each["attempts"]]) for each in real["nodes"]
    ]


def random_estate(random):
    """Plans that wait for earlier ones, on their own dates, and so for nothing before the first day."""
    plans, daily = {"shared": job("work", ostr="a")}, []
    for number in range(random.randint(2, 5)):
        name, is_daily = f"p{number}", number == 0 or random.random() < 0.7
        waits = [
            tag(kind, progname=producer + "/work" * (kind == "waitfor" and random.random() < 0.5), timeout=timeout)
            for producer in random.sample(daily, min(len(daily), random.randint(0, 2)))
            for kind, timeout in [(random.choice(["waitfor", "recvevent"]), random.choice(["", "", "9h"]))]
        ]
        work = job(
            "work", ostr=random.choice(["", "a"]), maxnum=random.randint(1, 2), deadline=random.choice(["", "3h"])
        )
        ends = [tag("flow", progname="shared")] * (random.random() < 0.3) + [tag("sendevent", progname=name)] * is_daily
        plans[name] = plan(
            name,
            serial("all", *waits * is_daily, work, *ends),
            schedule=f"{number * 7 + 1} {random.randint(0, 23) if is_daily else '*/8'} * * *",
            afterprevious=random.choice("NNY"),
            maxruns=random.randint(1, 2),
            catchup=random.choice(["all", "latest"]),
        )
        daily += [name] * is_daily
    return plans


@pytest.mark.parametrize("seed", FEWER)
def test_a_rehearsed_estate_has_the_runs_times_and_deadlines_of_the_real_one(tmp_path, seed):
    random, config = Random(seed), "[queue.default]\nslots = 2"
    plans = random_estate(random)
    seconds = {name: 60 + crc32(f"{seed}{name}".encode()) % 20_000 for name in plans}
    name = random.choice(sorted(plans.keys() - {"shared"}))
    failing = name, "20270105" if name == "p0" else "20270104"  # on a later day, `catchup` may pass over its due time
    with closing(Stage(tmp_path / "real", config)) as stage:

        def does(attempt):
            record = stage.world.runs[attempt.run].record
            return Does(int((record.plan, record.rundate) == failing), seconds[record.plan])

        stage.does = does
        for name, xml in plans.items():
            stage.load(xml, name)
        stage.play((DAYS + 9) * 86400)
        runs = [each for each in stage.report("runs", limit=1000) if each["due_at"] < iso(MONDAY + DAYS * 86400)]
        deadlines = stage.report("deadlines", first="20270104", last="20270106")
    (tmp_path / "site.toml").write_text(f'timezone = "UTC"\n{config}')
    rehearsed = wloadctl.simulate(
        tmp_path / "real",
        first="2027-01-04",
        last="2027-01-06",
        config=tmp_path / "site.toml",
        durations={
            f"{name}/work": each for name, each in seconds.items() if name != "shared" or "<flow>" in str(plans)
        },
        failing=["{}/work@{}".format(*failing)],
    )
    assert sorted(
        (it.plan, it.due_at.isoformat(), it.state, it.ended_at and it.ended_at.isoformat()) for it in rehearsed.runs
    ) == sorted((it["plan"], it["due_at"], it["state"], it["ended_at"]) for it in runs)
    assert sorted((each.plan, each.deadline.isoformat()) for each in rehearsed.missed_deadlines) == sorted(
        (each["plan"], each["deadline"]) for each in deadlines if each["result"] != "met"
    )
    has_failed = any(each.node("work").attempts for each in rehearsed.runs_of(*failing))
    assert not rehearsed.passed and has_failed == (failing in {(each.plan, each.rundate) for each in rehearsed.held_up})
