"""The ways from a command to an operation: the control socket, an embedded daemon, HTTP, or a query in this process."""

from wloadctl.client.client import Client
from wloadctl.client.connection import Connection

__all__ = ["Client", "Connection"]
