"""Whether work grows in proportion to its size: of questions, of a prune, and of reading a plan."""

from datetime import date

from benchmarks.fairness import BYSTANDER, CONFIG, beside_a_bystander
from benchmarks.measuring import COMMAND, copy_rows, cpu_seconds, database, installation, medians, ratio_figure
from tests.markup import job, plan, serial, tag
from wloadctl.engine import folder_of

DAY = date(2020, 1, 1)


def _cpu_to_ask(count):
    gate = "if($(split) > 0 and getjstate('first') != 0) CTL_DOIT else CTL_IGN"
    first, second = (tag("nulljob", name, **more) for name, more in (("a", {}), ("b", {"condition": gate})))
    fan_outs = serial("first", first, splitcount=count), serial("second", second, splitcount=count)
    with installation() as wl:
        wl.start().load(serial("root", *fan_outs))
        wl.call("run", "plan")
        before = cpu_seconds(wl.daemon.pid)
        for _ in range(5):
            wl.call("run", "plan")
        return (cpu_seconds(wl.daemon.pid) - before) / 5


def questions():
    measure = "CPU for 5,000 copies that each ask `getjstate` of 5,000 others"
    yield ratio_figure(measure, _cpu_to_ask(5000), _cpu_to_ask(500), "500 copies'", 13)


def _give_history(wl, count, sets):
    """Runs a flow, its child, a plan that waits for it and one that fails, and copies those four runs to later dates.

    The copies are shared out among that many sets of such plans. Each has a folder with a log.
    """
    wl.load(job("work"), name="child")
    for name, xml in {
        "producer": tag("flow", "call", progname="child"),
        "consumer": serial("root", tag("waitfor", "gate", progname="producer"), job("work")),
        "failing": job("work", "false"),
    }.items():
        wl.wait(last := wl.launch(plan(name, xml), "--date", DAY, name=name))
    wl.call("ack", last, "--reason", "known")
    wl.call("daemon", "stop")
    copies, day = count // 4 - 1, f"strftime('%Y%m%d', '{DAY}', n || ' days')"
    moved = {"run": "run + n * 4", "plan": f"plan || (n % {sets})", "rundate": day}
    with database(wl) as connection:
        connection.execute("UPDATE runs SET ended_at = 1e9")
        copy_rows(connection, "runs", copies, moved | {"number": "number + n * 4", "parent": "parent + n * 4"})
        copy_rows(
            connection, "links", copies, moved | {"source_plan": f"source_plan || (n % {sets})", "source_date": day}
        )
        for table in ("partitions", "nodes", "attempts"):
            copy_rows(connection, table, copies, moved)
        for number, created_at in connection.execute("SELECT number, created_at FROM runs"):
            wl.write(wl.home / "jobs" / folder_of(number, created_at) / "work.log", "done\n")


def _cpu_to_prune(count, sets, figures=None):
    """With `figures`, it adds one for a bystander."""
    with installation(CONFIG) as wl:
        _give_history(wl.start(), count, sets)
        wl.start()
        before = cpu_seconds(wl.daemon.pid)
        if figures is None:
            pruned = wl.json("prune")["runs"]
        else:
            wl.load(BYSTANDER, name="bystander")
            with beside_a_bystander(wl, f"a prune of {count:,} runs", figures):
                pruned = wl.json("prune")["runs"]
        assert pruned == count - 4 * (sets + 1)
        return cpu_seconds(wl.daemon.pid) - before


def prune():
    for what, sets_of in (("4 plans", lambda _: 1), ("a plan for each 20", lambda count: count // 80)):
        small, large = (_cpu_to_prune(count, sets_of(count)) for count in (800, 8000))
        yield ratio_figure(f"CPU to `prune` 8,000 runs of {what}, a quarter failed", large, small, "800 runs'", 13)


def prune_beside_a_bystander():
    _cpu_to_prune(20_000, 1, figures := [])
    yield from figures


def includes():
    with installation() as wl:
        wl.write("0.xml", job("a"))
        for level in range(1, 31):
            wl.write(f"{level}.xml", serial(None, tag("include", progname=f"{level - 1}.xml") * 2))
        assert "with this include written out" in wl.refusal("check", "30.xml")
        refused = '"$0" check 30.xml; test $? = 2'
        alone, doubling = medians(5, (wl, COMMAND, "check", "0.xml"), (wl, "sh", "-c", refused, COMMAND))
    measure = "`check` refuses 30 files that each include the next twice"
    yield ratio_figure(measure, doubling, alone, "one job's", 2)
