"""Debian's cron, which sees one system crontab and none of the host's."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers import require
from tests.servers.processes import end_family

_PRIVATELY = """
set -e
for folder in /etc/cron.d /var/spool/cron /run; do mount -t tmpfs none $folder; done
mount --bind "$1" /etc/crontab
exec /usr/sbin/cron -f
"""


@contextmanager
def debians_cron(table: Path) -> Iterator[None]:
    """It takes its start for a boot, so `@reboot` entries run at once."""
    require(os.getuid() == 0 and Path("/usr/sbin/cron").exists(), "it needs root, and Debian's cron")
    table.chmod(0o644)
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", _PRIVATELY, "sh", table]) as process:
        try:
            yield
        finally:
            end_family(lambda pid: pid == process.pid)
