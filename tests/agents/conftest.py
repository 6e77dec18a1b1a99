import asyncio
import inspect
import subprocess

import pytest

from tests.agents.rig import Rig, write_code
from tests.servers import require
from tests.servers.slurm import slurm
from tests.servers.sshd import sshd
from wloadctl.agents.local import LocalAgent
from wloadctl.agents.slurm import SlurmAgent
from wloadctl.agents.ssh import SshAgent


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a coroutine test with its rig connected. An exception that only the event loop saw fails it too."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    unhandled = []

    async def run(rig):
        asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))
        try:
            await rig.connect()
            await pyfuncitem.obj(**arguments)
        finally:
            await rig.close()

    asyncio.run(run(arguments["rig"]))
    assert not unhandled
    return True


@pytest.fixture(scope="module")
def host():
    with sshd() as server:
        yield server


@pytest.fixture(scope="module")
def cluster():
    with slurm() as server:
        yield server


@pytest.fixture
def mount():
    """Puts a small disk of its own on a folder."""
    mounted = []

    def mount(folder, size):
        folder.mkdir(exist_ok=True)
        done = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder], capture_output=True)
        require(done.returncode == 0, "needs the right to mount a file system, as root has")
        mounted.append(folder)
        return folder

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(params=["local", "ssh", "slurm"])
def rig(request):
    """Each kind of agent in turn. A file that is about one kind overrides this."""
    return request.getfixturevalue(f"{request.param}_rig")


@pytest.fixture
def local_rig(tmp_path):
    return Rig(tmp_path, lambda jobs, listener: LocalAgent("here", jobs, listener, write_code))


@pytest.fixture
def ssh_rig(tmp_path, host):
    return Rig(tmp_path, lambda jobs, listener: SshAgent("far", jobs, listener, write_code, host.host, host.options))


@pytest.fixture
def slurm_rig(tmp_path, cluster, monkeypatch):
    # The system's python3 comes first: one behind a version manager's script makes every batch job slow to start.
    clients, _, rest = cluster.environment["PATH"].partition(":")
    for name, value in {**cluster.environment, "PATH": f"{clients}:/usr/bin:{rest}", "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    return Rig(
        tmp_path,
        lambda jobs, listener: SlurmAgent("cluster", jobs, listener, write_code, cluster.partition, [], None, 1),
    )
