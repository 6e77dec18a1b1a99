"""Chooses the transport for the place that a user names."""

import os
from collections.abc import Callable
from copy import copy
from functools import partial

from wloadctl.client.transport import Transport
from wloadctl.errors import InvalidRequest
from wloadctl.home import Home


def transports_to(
    home: str | None, config: str | None, url: str | None, token_file: str | None = None, token: str | None = None
) -> Callable[[], Transport]:
    """Returns what makes a transport to that home or address. What is given wins over the environment."""
    if url and (home or config):
        raise InvalidRequest("--url names a daemon elsewhere, which has its own home and configuration; give only one")
    if home or config or not (url := os.environ.get("WLOADCTL_URL") if url is None else url):
        if token_file or token:
            raise InvalidRequest("a token is for a daemon's address, and a home would act as you; give --url too")
        place = Home(home, config)
        return lambda: Transport(copy(place))
    from wloadctl.client.remote import RemoteTransport

    if token is None:
        token, token_file = os.environ.get("WLOADCTL_TOKEN"), token_file or os.environ.get("WLOADCTL_TOKEN_FILE")
    elif not token.strip():
        raise InvalidRequest("the token is empty; give the word that starts with wlt_", "token")
    return partial(RemoteTransport, url, token, token_file)
