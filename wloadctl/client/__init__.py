"""The ways from a command to an operation: the control socket, an embedded daemon, HTTP, or a query in this process."""

from wloadctl.client.connection import Connection
from wloadctl.client.transport import Transport

__all__ = ["Connection", "Transport"]
