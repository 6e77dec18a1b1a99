"""Chooses the transport for the place that a user names."""

import os

from wloadctl.client.transport import Transport
from wloadctl.errors import InvalidRequest
from wloadctl.home import Home


def transport_to(
    home: str | None, config: str | None, url: str | None, token_file: str | None, token: str | None = None
) -> Transport:
    """Returns the way to that home or address. What is given wins over the environment."""
    if url and (home or config):
        raise InvalidRequest("--url names a daemon elsewhere, which has its own home and configuration; give only one")
    if home or config or not (url := os.environ.get("WLOADCTL_URL") if url is None else url):
        return Transport(Home(home, config))
    from wloadctl.client.remote import RemoteTransport

    if token is not None:
        return RemoteTransport(url, token, None)
    return RemoteTransport(url, os.environ.get("WLOADCTL_TOKEN"), token_file or os.environ.get("WLOADCTL_TOKEN_FILE"))
