"""A real Slurm cluster of two nodes, in a network namespace of its own."""

import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers import require, wait_until
from tests.servers.namespaces import Namespace, namespace

_CLIENTS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo")
_SERVERS = ("munged", "slurmctld", "slurmd")
_SEARCH_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
NODES = ("n1", "n2")
CPUS_PER_NODE = 4


class Slurm:
    """Slurm's commands reach this cluster from any process that has `environment` added to its own.

    Jobs in the partition `urgent` preempt those in `partition`, and those in `gentle` after a GraceTime.
    Any folder is shared with the nodes.
    """

    partition = "batch"

    def __init__(self, folder: Path, inside: Namespace) -> None:
        self._folder, self._inside = folder, inside
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        self.state = folder / "state"
        self.options: list[str] = []
        self.environment = {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        for name in ("bin", "state", *NODES):
            (folder / name).mkdir()
        for name in _CLIENTS:
            client = shlex.join([shutil.which("nsenter"), *inside.enter[1:], shutil.which(name, path=_SEARCH_PATH)])
            (folder / "bin" / name).write_text(f'#!/bin/bash\nexec {client} "$@"\n')
            (folder / "bin" / name).chmod(0o755)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "slurm.conf").write_text(_configuration(folder))

    def run(self, *command: str) -> str:
        env = os.environ | self.environment
        return subprocess.run(command, env=env, cwd=self._folder, capture_output=True, text=True).stdout

    def start(self) -> None:
        files = {"socket": "munge", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        paths = [f"--{option}={self._folder / name}" for option, name in files.items()]
        self._serve("munged", "munged", "--foreground", "--force", *paths)
        wait_until((self._folder / "munge").exists, self._logs)
        self.start_controller()
        for node in NODES:
            self._serve(node, "slurmd", "-D", "-N", node)
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        wait_until(lambda: self.run("sinfo", "-h", "-p", self.partition, "-o", "%D %t") == "2 idle\n", self._logs)

    def start_controller(self) -> None:
        self._serve("slurmctld", "slurmctld", "-D")
        wait_until(lambda: "UP" in self.run("scontrol", "ping"), self._logs)

    def stop_controller(self) -> None:
        controller = self._servers.pop("slurmctld")
        controller.terminate()
        controller.wait()

    def stop(self) -> None:
        for server in self._servers.values():
            server.kill()
            server.wait()

    def _serve(self, name: str, program: str, *arguments: str) -> None:
        command = [*self._inside.enter, shutil.which(program, path=_SEARCH_PATH), *arguments]
        with (self._folder / f"{name}.out").open("ab") as output:
            self._servers[name] = subprocess.Popen(
                command,
                env=os.environ | self.environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _logs(self) -> str:
        return "\n".join(f"{path.name}:\n{path.read_text()[-2000:]}" for path in self._folder.glob("*.out"))


def _configuration(folder: Path) -> str:
    host = socket.gethostname().partition(".")[0]
    nodes = [
        f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={6820 + number} CPUs={CPUS_PER_NODE}"
        for number, node in enumerate(NODES)
    ]
    settings = f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmUser=root
        AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/%n
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/%n.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        MailProg=/bin/true
        SlurmdParameters=config_overrides
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        ReturnToService=2
        KillWait=2
        MessageTimeout=5
        PartitionName={Slurm.partition} Nodes=ALL Default=YES PriorityTier=1
        PartitionName=gentle Nodes=ALL PriorityTier=1 PreemptMode=CANCEL GraceTime=60
        PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
    """
    return "\n".join([*nodes, *map(str.strip, settings.splitlines()), ""])


@contextmanager
def slurm() -> Iterator[Slurm]:
    installed = all(shutil.which(name, path=_SEARCH_PATH) for name in _CLIENTS + _SERVERS)
    require(installed, "needs the packages slurmctld, slurmd, slurm-client and munge")
    require(os.getuid() == 0, "starting Slurm needs root")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        inside = stack.enter_context(namespace())
        # Slurm resolves no address at all on a host that has only loopback.
        inside.ip("link add one type veth peer name two")
        inside.ip("address add 10.77.1.1/30 dev one")
        inside.ip("link set one up")
        cluster = Slurm(folder, inside)
        stack.callback(cluster.stop)
        cluster.start()
        yield cluster
