"""`python -m benchmarks [NAME...]` measures the product, beside GNU make and Luigi, and prints a table."""

import compileall
import os
import platform
import sys

import wloadctl
from benchmarks import (
    browsers,
    bulky,
    daemon,
    dates,
    estate,
    fairness,
    growth,
    importing,
    looking_ahead,
    midnight,
    remote,
    throughput,
)

MEASURES = {
    "jobs": throughput.beside_others,
    "release": throughput.beside_release,
    "scale": throughput.scale,
    "fan-out": throughput.fan_out,
    "sleeping": throughput.sleeping,
    "output": throughput.output,
    "status": daemon.status,
    "burst": midnight.burst,
    "plans": midnight.many_plans,
    "queued": fairness.queued,
    "downtime": fairness.downtime,
    "large": fairness.large,
    "files": fairness.files,
    "linked": estate.linked,
    "questions": growth.questions,
    "prune": growth.prune,
    "prune-bystander": growth.prune_beside_a_bystander,
    "includes": growth.includes,
    "browsers": browsers.browsers,
    "dates": dates.dates,
    "code": bulky.code,
    "backfill": bulky.backfill,
    "idle": daemon.idle,
    "simulate": looking_ahead.simulate,
    "month": looking_ahead.month,
    "orders": looking_ahead.orders,
    "import": importing.imports,
    "ssh": remote.ssh,
    "failover": remote.failover,
}


def main(names):
    if unknown := set(names) - MEASURES.keys():
        sys.exit(f"no such measure: {', '.join(unknown)}; choose from {', '.join(MEASURES)}")
    compileall.compile_dir(wloadctl.__path__[0], quiet=1)  # as an installation does, whatever the environment says
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Measure | Result | Target | |\n|---|---|---|---|")
    missed = False
    for name in names or MEASURES:
        for figure in MEASURES[name]():
            verdict = "" if figure.met is None else "met" if figure.met else "MISSED"
            print(f"| {figure.measure} | {figure.result} | {figure.target} | {verdict} |", flush=True)
            missed |= figure.met is False
    return int(missed)


sys.exit(main(sys.argv[1:]))
