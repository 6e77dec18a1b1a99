"""What it costs a large run that people watch it."""

import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import mean

from benchmarks.measuring import Figure, cpu_seconds, true_jobs
from tests.api.listener import Listener

JOBS = 20_000
ROUNDS = 6
ADDRESSES = [
    *["/runs/{}"] * 18,
    *["/"] * 6,
    *("/runs/{}/node?name=j0", "/runs/{}/node?name=root", "/runs/{}/jobs", "/plans/plan", "/queues", "/runs"),
]


def watch(client, address, ended):
    """Opens a page, and keeps it up to date with the requests that monitor.js makes. Counts the pages that it got."""
    headers, pages = {}, 0
    while True:
        response = client.get(address, headers=headers).raise_for_status()
        for _ in range(int(response.elapsed.total_seconds()) if headers else 0):  # the probes beside a slow poll
            client.get("/healthz")
        if made := re.search('data-made="(.*?)" *(?:data-shape="(.*?)")?', response.text):
            headers, pages = {"monitor-has": made[1]} | ({"monitor-shape": made[2]} if made[2] else {}), pages + 1
        if ended.wait(float(response.headers["monitor-pause"])):
            return pages


def run_watched(site, clients):
    """Returns a run's time, the daemon's CPU time, and the first browser's pages. All open as the run starts."""
    ended, began, used = threading.Event(), time.perf_counter(), cpu_seconds(site.daemon.pid)
    number = site.begin("plan")
    with ThreadPoolExecutor(len(ADDRESSES)) as pool:
        pairs = zip(clients, ADDRESSES, strict=False)
        watchers = [pool.submit(watch, client, address.format(number), ended) for client, address in pairs]
        try:
            while site.read(f"runs/{number}/wait", timeout=60)["passed"] is None:
                pass
            seconds = time.perf_counter() - began
        finally:
            ended.set()
    return seconds, cpu_seconds(site.daemon.pid) - used, next(iter([each.result() for each in watchers]), 0)


def browsers():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, closing(Listener(Path(folder))) as site:
        site.open_for_business().put_plan("plan", true_jobs(JOBS, wide=True))
        clients = [site.client(site.issue(f"watcher{index}", "operator")) for index in range(len(ADDRESSES))]
        run_watched(site, clients)  # so that the plan has a history, from which its end is predicted
        rounds = []
        for index in range(ROUNDS):  # each kind goes first as often, since the machine's speed drifts
            found = {count: run_watched(site, clients[:count]) for count in (0, len(clients))[:: (-1) ** index]}
            rounds.append((*found[0], *found[len(clients)]))
    alone, cpu_alone, _, watched, cpu_watched, pages = map(mean, zip(*rounds, strict=True))  # which hides no rare cost
    loss = 1 - alone / watched
    result = f"{loss:.0%} of its throughput: {watched:.1f} s, and {alone:.1f} s alone; its page came {pages:.1f} times"
    yield Figure(f"What {len(ADDRESSES)} browsers cost a run of {JOBS:,} jobs", result, "at most 10%", loss <= 0.10)
    yield Figure("The daemon's CPU time in that run", f"{cpu_watched:.1f} s, and {cpu_alone:.1f} s alone")
