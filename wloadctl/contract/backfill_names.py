"""The name of a backfill, which stands wherever that of a run may."""

import re


def backfill_name(number: int) -> str:
    return f"backfill:{number}"


def backfill_number(name: str) -> int | None:
    """Reads what `backfill_name` wrote. Any other text is no backfill's name."""
    found = re.fullmatch(r"backfill:([1-9][0-9]{0,8})", name)
    return int(found[1]) if found else None
