"""Delivers one message through Apprise, in a process of its own.

So a channel that never answers can be killed, and Apprise's memory is not the daemon's. The URL may hold a password,
and therefore goes through a pipe and not into an argument.
"""

import asyncio
import json
import sys

PATIENCE = 30.0


async def deliver(url: str, title: str, body: str) -> str | None:
    """Returns what went wrong, if anything."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        return f"cannot start the courier: {error.strerror}"
    try:
        _, complaint = await asyncio.wait_for(process.communicate(json.dumps([url, title, body]).encode()), PATIENCE)
    except TimeoutError:
        return f"no answer in {PATIENCE:g} s"
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return (complaint.decode(errors="replace").strip().rpartition("\n")[2] or "refused") if process.returncode else None


def main() -> None:
    import logging

    import apprise

    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    url, title, body = json.load(sys.stdin)
    channel = apprise.Apprise()
    if not channel.add(url):
        sys.exit("Apprise does not understand its url; for a web hook write json:// or jsons://")
    # Saying that it is text makes Apprise escape it for the channels that take HTML.
    sys.exit(not channel.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT))


if __name__ == "__main__":
    main()
