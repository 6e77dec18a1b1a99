"""The cost of a job."""

import compileall
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.measuring import COMMAND, Figure, installation, medians, memory, ratio_figure, timed, true_jobs
from tests.installation import eventually
from tests.markup import job, serial

RELEASE = "c9989bb"  # 1.1.0, beside which a job may cost little more
JOBS = 1000
SHAPES = (False, "in a chain"), (True, "8 wide")
SLEEPERS = 2000
LUIGI = """
import subprocess, sys, tempfile
import luigi

WIDE, FOLDER = sys.argv[1] == "wide", tempfile.mkdtemp(dir=".")

class Job(luigi.Task):
    number = luigi.IntParameter()

    def requires(self):
        return [] if WIDE or not self.number else Job(self.number - 1)

    def output(self):
        return luigi.LocalTarget(f"{FOLDER}/{self.number}")

    def run(self):
        subprocess.run(["/bin/true"], check=True)
        self.output().open("w").close()

jobs = [Job(number) for number in range(int(sys.argv[2]))]
wanted, workers = (jobs, 8) if WIDE else (jobs[-1:], 1)
sys.exit(not luigi.build(wanted, workers=workers, local_scheduler=True, log_level="ERROR"))
"""


def makefile(wide):
    names = [f"j{n}" for n in range(JOBS)]
    rules = [f"{name}: {'' if wide or not n else names[n - 1]}\n\t@/bin/true\n" for n, name in enumerate(names)]
    return f".PHONY: all {' '.join(names)}\nall: {' '.join(names)}\n{''.join(rules)}"


def _source_of_release(folder):
    folder.mkdir()
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "wloadctl", "migrations"], cwd=Path(__file__).parents[1]
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder


def _rounds_beside_release(wide):
    """Our time and the release's in each of a few rounds, in which they take turns at going first."""
    with installation() as ours, installation() as released:
        released.environment["PYTHONPATH"] = str(_source_of_release(released.folder / "release"))
        for each in (ours, released):
            each.start().load(true_jobs(JOBS, wide))
        for order in ((ours, released), (released, ours)) * 2:
            times = {each: timed(each, COMMAND, "run", "plan")[0] for each in order}
            yield times[ours], times[released]


def beside_release():
    """Takes the median round of several pairs of daemons, since one home can be a tenth slower than the next."""
    for wide, shape in SHAPES:
        rounds = [each for _ in range(5) for each in _rounds_beside_release(wide)]
        middle = sorted(rounds, key=lambda times: times[0] / times[1])[len(rounds) // 2]
        yield ratio_figure(f"1,000 jobs {shape}, beside the last release", *middle, "its", 1.15)


def beside_others():
    for wide, shape in SHAPES:
        with installation() as served, installation() as alone:
            served.start().load(true_jobs(JOBS, wide))
            served.write("Makefile", makefile(wide))
            served.write("flow.py", LUIGI)
            make, ours, ours_alone = medians(
                5,
                (served, "make", "-j8"),
                (served, COMMAND, "run", "plan"),
                (alone, COMMAND, "run", served.folder / "plan.xml"),
            )
            luigi, _ = timed(served, sys.executable, "flow.py", "wide" if wide else "chain", JOBS)
        result = f"{ours:.2f} s, {ours / make:.1f} times make's {make:.2f} s (Luigi: {luigi / make:.0f} times)"
        yield Figure(f"1,000 jobs {shape}", result)
        yield Figure("The same with no daemon", f"{ours_alone:.2f} s, {ours_alone / make:.1f} times")


def scale():
    for wide, shape in SHAPES:
        costs = {}
        for count in (JOBS, 10_000, 100_000):
            with installation() as wl:
                wl.start().write("plan.xml", true_jobs(count, wide))
                timed(wl, COMMAND, "load", "plan.xml")
                (seconds,) = medians(5 if count == JOBS else 1, (wl, COMMAND, "run", "plan"))
                costs[count] = seconds / count
                if count == 100_000:
                    timed(wl, COMMAND, "status", "plan", "--json")
                    peak = memory(wl.daemon.pid, "VmHWM")
        ratios = [costs[count] / costs[JOBS] for count in (10_000, 100_000)]
        result = f"{ratios[0]:.2f} and {ratios[1]:.2f} times {costs[JOBS] * 1000:.2f} ms"
        yield Figure(f"Cost per job at 10,000 and 100,000, {shape}", result, "at most 1.3 times", max(ratios) <= 1.3)
        yield Figure(f"Load, run and show 100,000 jobs {shape}", f"{peak:.0f} MiB at peak", "under 500 MiB", peak < 500)


def fan_out():
    count = 10_000
    maker = job("list", f"seq -f item=%g {count} > $WLOADCTL_OUTPUT")
    each = job("each", "/bin/true", foreach="$(outputs('list', 'item'))")
    with installation() as wl:
        wl.start().load(serial("root", maker, each), name="made")
        wl.load(true_jobs(count, wide=True), name="written")
        made, written = medians(3, (wl, COMMAND, "run", "made"), (wl, COMMAND, "run", "written"))
    result = f"{made / written:.2f} times the cost of the same jobs written out"
    yield Figure(f"{count:,} items made at run time", result, "at most 1.3 times", made / written <= 1.3)


def sleeping():
    """Counts the keepers, their nursery and the `sleep` processes, once the keepers have sampled them a few times."""
    with installation(f"[queue.default]\nslots = {SLEEPERS}\n") as wl:
        wl.start().launch(job("a", "sleep 600", splitcount=SLEEPERS))
        eventually(lambda: len(wl.processes()) >= 2 * SLEEPERS + 2, "all jobs run")
        time.sleep(10)
        each = sum(_pss(pid) for pid in wl.processes() if pid != wl.daemon.pid) / SLEEPERS
    yield Figure(f"Memory of each of {SLEEPERS:,} sleeping jobs (PSS)", f"{each:.2f} MiB", "at most 3 MiB", each <= 3)


def _pss(pid):
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
    return 0


def output():
    """The same producer prints through a keeper, which also searches for a text, and through `cat` into a file."""
    flood = "for _ in 1 2 3 4 5 6 7 8; do cat lines; done"
    times = {"ours": [], "cat": []}
    with installation() as wl:
        (wl.folder / "lines").write_bytes(
            b"2026-01-01 12:00:00 LOADED a batch of 1000 ROWS into the table.\n" * (2 << 20)
        )
        wl.start().load(job("a", flood, failedv="[ORA-]"))
        for _ in range(7):
            for name, words in {
                "ours": [COMMAND, "run", "plan"],
                "cat": ["sh", "-c", f"{flood} | cat > a.log"],
            }.items():
                os.sync()
                times[name].append(timed(wl, *words)[0])
                (log,) = [*wl.home.glob("jobs/*/*.log"), *wl.folder.glob("a.log")]
                assert log.stat().st_size == 1 << 30
                log.unlink()
    ours, cat = median(times["ours"]), median(times["cat"])
    result = f"{ours:.2f} s, {cat / ours:.2f} of the speed of cat, which takes {cat:.2f} s"
    yield Figure("A gibibyte of output", result, "at least 0.5", cat / ours >= 0.5)
