"""Fetches the heartbeat URL while the engine turns, so that something outside can notice when it does not."""

import asyncio
import logging
import ssl
from urllib.parse import unquote_to_bytes, urlsplit

from wloadctl.daemon.driver import Driver
from wloadctl.plan.values import duration

log = logging.getLogger(__name__)
logging.getLogger("urllib3").setLevel(logging.ERROR)  # its warnings quote the URL

PATIENCE = 10.0


async def beat(driver: Driver) -> None:
    status = driver.context.daemon
    status.heartbeat_problem = None
    while heartbeat := driver.context.config.heartbeat:
        await driver.wait_for_recovery()
        status.heartbeat_problem = await asyncio.to_thread(_fetch, heartbeat.url) if driver.engine else None
        if status.heartbeat_problem:
            log.warning("the heartbeat failed: %s", status.heartbeat_problem)
        await asyncio.sleep(max(duration(heartbeat.every), 1))


def _fetch(url: str) -> str | None:
    """Returns the problem, if any. It never quotes the URL, whose path may be as secret as its password."""
    import requests  # megabytes that a daemon with no heartbeat can spare

    system = ssl.get_default_verify_paths()  # which has the site's own authority, unlike the library's list
    try:
        parts = urlsplit(url)
        # The library sends a login in Latin-1, so this hands it the very bytes that were written.
        user, password = (unquote_to_bytes(each or "").decode("latin-1") for each in (parts.username, parts.password))
        with requests.get(
            url,
            auth=(user, password) if user or password else None,
            verify=system.cafile or system.capath or True,
            timeout=PATIENCE,
            stream=True,
        ) as answer:
            return None if answer.ok else f"its server answers {answer.status_code}"
    except requests.Timeout:
        return f"no answer in {PATIENCE:g} s"
    except ValueError:
        return "its url cannot be read; in a password, write characters such as / and # as %2F and %23"
    except OSError as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        return f"its server cannot be reached: {getattr(cause, 'strerror', None) or type(cause).__name__}"
