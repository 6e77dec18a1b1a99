"""How long it takes to import 5,000 jobs."""

import json
from random import Random

from benchmarks.measuring import COMMAND, Figure, installation, medians
from tests.importers.controlm.exports import adds, awaits, deletes, export, folder, job, variable

JOBS = 5000


def earlier(random, number):
    return random.sample(range(max(number - 100, 0), number), min(number, 2))


def crontab(_):
    return "".join(f"{n % 60} {n % 24} * * 1-5 cd etl && ./job{n}.sh $(date +\\%F)\n" for n in range(JOBS))


def dbt(random):
    nodes = {}
    for number in range(JOBS // 2):
        parents = {"model": [f"model.shop.model{each}" for each in earlier(random, number)]}
        for kind, read in (parents | {"test": [f"model.shop.model{number}"]}).items():
            node = {"resource_type": kind, "fqn": ["shop", f"{kind}{number}"], "depends_on": {"nodes": read}}
            nodes[f"{kind}.shop.{kind}{number}"] = node | {"package_name": "shop", "raw_code": "select 1\n" * 200}
    return json.dumps({"metadata": {"dbt_schema_version": "/dbt/manifest/v12.json"}, "nodes": nodes})


def controlm(random):
    jobs = [
        job(
            f"job{number}",
            variable("DAY", "%%$CALCDATE %%$ODATE -1"),
            *(f(f"ok{each}") for each in earlier(random, number) for f in (awaits, deletes)),
            adds(f"ok{number}"),
            cmdline=f"load.sh {number} %%DAY",
            **random.choice([{"weekdays": "1,2,3,4,5"}, {"days": f"D{number % 20 + 1}", "dayscal": "BANK"}]),
        )
        for number in range(JOBS)
    ]
    return export(*(folder(f"folder{start}", *jobs[start : start + 500]) for start in range(0, JOBS, 500)))


def timer(_):
    job = "<sh><name>job{0}</name><progname>./job{0}.sh</progname><timingplan>* m 5</timingplan></sh>\n"
    return f"<parallel>{''.join(map(job.format, range(JOBS)))}</parallel>"


def imports():
    for make in (crontab, dbt, controlm, timer):
        with installation() as wl:
            kind, source = make.__name__, wl.write("source", make(Random(0)))
            has_notes_at_most = f'"$0" import {kind} {source} --out out --force; test $? -le 1'
            (seconds,) = medians(3, (wl, "sh", "-c", has_notes_at_most, COMMAND))
        yield Figure(f"`import {kind}` of {JOBS:,} jobs", f"{seconds:.1f} s", "seconds", seconds < 10)
