"""Addresses, and the links to the runs, backfills and plans that a sentence names.

Reasons are stored as text, so their links are found by their wording. Nothing but a link depends on that.
"""

import re
from collections.abc import Container, Iterator, Mapping
from urllib.parse import quote, urlencode

_NAME = r"[^\s,/;:()`]+"
_NAMED = re.compile(
    r"(?<!no )\b[Rr]un (?P<run>[1-9][0-9]{0,8})\b|\bbackfill:(?P<backfill>[1-9][0-9]{0,8})\b"
    # A plan's name may be any word, so it counts only where a plan would stand.
    rf"|(?:(?<=\b(?:of|on|in|by) )|(?<=\bfor )|(?<=\bplan ))(?P<plan>{_NAME}?)(?=\.?(?:[\s,/;:)]|$))"
    rf"|(?:^|(?<=: ))(?P<subject>{_NAME})(?=[/@]| (?:has|had|is|was|would) )"
)


def url(*steps: object, **query: object) -> str:
    """Makes an address. Each step is one part of the path, whatever it holds."""
    return "/" + "/".join(quote(str(step), safe="") for step in steps) + query_of(query)


def query_of(values: Mapping[str, object]) -> str:
    given = urlencode({name: value for name, value in values.items() if value not in (None, False, "")}, doseq=True)
    return f"?{given}" if given else ""


def split_at_links(text: str, plans: Container[str]) -> Iterator[tuple[str, str | None]]:
    """Yields the parts of a text, each with the address that it leads to, if any."""
    written = searched = 0
    while found := _NAMED.search(text, searched):
        if found["run"] or found["backfill"]:
            address = url("runs" if found["run"] else "backfills", found["run"] or found["backfill"])
        elif found[0] in plans:
            address = url("plans", found[0])
        else:
            searched = found.start() + 1
            continue
        yield text[written : found.start()], None
        yield found[0], address
        written = searched = found.end()
    yield text[written:], None
