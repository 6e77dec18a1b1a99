"""Beyond one machine. These start Debian's sshd and PostgreSQL on loopback."""

import json
import signal
import time
from contextlib import ExitStack

from benchmarks.measuring import COMMAND, Figure, installation, medians, true_jobs
from tests.installation import eventually
from tests.servers.postgres import postgres
from tests.servers.sshd import sshd

HOSTS, JOBS, ROUNDS = 10, 2000, 5


def ssh():
    with ExitStack() as servers:
        hosts = {f"h{n}": servers.enter_context(sshd()) for n in range(HOSTS)}
        config = f'[queue.default]\nslots = 40\n[agent.all]\nkind = "pool"\nmembers = {json.dumps(list(hosts))}\n'
        for name, host in hosts.items():
            config += (
                f'[agent.{name}]\nkind = "ssh"\nhost = "{host.host}"\noptions = {json.dumps(list(host.options))}\n'
            )
        with installation(config) as wl:
            wl.start().load(true_jobs(JOBS, wide=True, agentid="all"))
            assert {agent["state"] for agent in wl.json("agents")} == {"up"}
            (seconds,) = medians(3, (wl, COMMAND, "run", "plan"))
    yield Figure(f"Jobs over {HOSTS} SSH agents, all on this machine", f"{JOBS / seconds:.0f} a second")


def failover():
    with postgres() as server:
        for how in (signal.SIGKILL, signal.SIGSTOP):
            times = []
            for _ in range(ROUNDS):
                config = f'database = "{server.database()}"'
                with installation(config) as leader, installation(config) as standby:
                    leader.start(), standby.start()
                    began = time.monotonic()
                    leader.daemon.send_signal(how)
                    eventually(lambda: standby.json("daemon", "status")["role"] == "daemon")
                    times.append(time.monotonic() - began)
            result = f"{max(times):.1f} s, the worst of {ROUNDS}"
            yield Figure(f"Failover after {how.name} of the leader", result, "within 10 s", max(times) <= 10)
