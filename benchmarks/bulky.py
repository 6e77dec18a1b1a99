"""Single requests that are near their limits."""

import os
from contextlib import closing

from benchmarks.measuring import COMMAND, Figure, installation, medians, memory, timed
from tests.api.listener import Listener
from tests.markup import job, plan
from tests.servers.sshd import sshd

FOLDERS = {"50,000 small files": (49_900, 100), "256 MiB that does not compress": (16, (16 << 20) - 4096)}


def code():
    """Sends each folder over --url, and runs a job with it on a host that has not had it."""
    for what, (files, size) in FOLDERS.items():
        with sshd() as host, installation() as scratch:
            agent = f'[agent.far]\nkind = "ssh"\nhost = "{host.host}"\noptions = {host.options}'
            with closing(Listener(scratch.folder / "site", above=agent)) as site:
                laptop = site.start().laptop(site.token("admin", "admin"))
                laptop.write("plan.xml", plan("plan", job("a", "test -d $(code)", agentid="far"), code="scripts"))
                for number in range(files):
                    laptop.write(f"scripts/{number // 1000}/{number}", "").write_bytes(os.urandom(size))
                load = timed(laptop, COMMAND, "load", "plan.xml")[0]
                peak = memory(site.daemon.pid, "VmHWM")
                first = timed(site, COMMAND, "run", "plan")[0]
                (later,) = medians(3, (site, COMMAND, "run", "plan"))
        times = f"load {load:.1f} s and {peak:.0f} MiB, first run {first:.1f} s, later runs {later:.1f} s"
        yield Figure(f"Code of {what}", times)


def backfill():
    """Makes a backfill of a year of hours. Maintenance keeps its jobs from starting."""
    with installation() as wl:
        wl.start().load(plan("plan", job("a"), schedule="0 * * * *"))
        wl.call("maintenance", "on", "--reason", "measuring")
        seconds = timed(wl, COMMAND, "backfill", "plan", "--from", "2025-01-01", "--to", "2025-12-31")[0]
    yield Figure("To make a backfill of 8,760 runs", f"{seconds:.1f} s")
