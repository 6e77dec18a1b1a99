"""The example ETL with its extract step elsewhere, and the leader killed in the middle of that step."""

import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.daemon.rig import share, signal_once_at, ssh_agent, table
from tests.servers.slurm import slurm
from tests.servers.sshd import sshd

PLANS = Path(__file__).parents[2] / "plans"
ONCE = ["shops", "orders", "weather", "load[shops]", "load[orders]", "load[rates]", "aggregate", "check", "report"]


def run_the_night(wl, standby):
    """Returns the agents that were used. Each script notes its own start, so the count does not rest on the store."""
    plans = shutil.copytree(PLANS, wl.folder / "plans")
    noting = f"import os; print(os.environ['WLOADCTL_JOB'], file=open({str(wl.folder / 'journal')!r}, 'a'), flush=True)"
    for script in plans.glob("etl/*.py"):
        script.write_text(f"{noting}\n{script.read_text()}")
    signal_once_at(wl, "wloadctl.engine.commands:AttemptEnded.act_on", signal.SIGKILL)
    wl.start().call("load", plans / "nightly_etl.xml")
    wl.call("disable", "nightly_etl")
    standby.start()
    variables = {"OUT": wl.folder / "out", "PLANS": plans, "EXTRACT_AGENT": "elsewhere"}
    run = wl.out("trigger", "nightly_etl", *(f"--var={name}={value}" for name, value in variables.items()))
    assert wl.daemon.wait() == -signal.SIGKILL
    result = standby.wait(run)
    assert result["state"] == "warning"
    assert sorted(wl.journal) == sorted([*ONCE, "rates", "rates"])  # `rates` fails once on purpose
    assert sorted(each["name"] for each in result["nodes"] for _ in each["attempts"]) == sorted(wl.journal)
    with closing(sqlite3.connect(next((wl.folder / "out").glob("*.db")))) as warehouse:
        assert warehouse.execute("SELECT count(*) FROM orders").fetchone()[0] > 0
    return {attempt["agent"] for each in result["nodes"] for attempt in each["attempts"]}


def test_on_a_pool_of_two_ssh_hosts_every_job_runs_exactly_once(wl, another, database_server):
    with sshd() as one, sshd() as two:
        pool = (
            ssh_agent("one", one)
            + ssh_agent("two", two)
            + table("agent.elsewhere", kind="pool", members=["one", "two"])
        )
        assert run_the_night(wl, share(wl, another, database_server.database(), pool)) == {"one", "two", "local"}


def test_on_slurm_every_job_runs_exactly_once(wl, another, database_server):
    with slurm() as cluster:
        wl.environment |= cluster.environment
        agent = table("agent.elsewhere", kind="slurm", partition=cluster.partition, shared=str(wl.folder))
        assert run_the_night(wl, share(wl, another, database_server.database(), agent)) == {"elsewhere", "local"}
